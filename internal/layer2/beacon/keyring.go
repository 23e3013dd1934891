package beacon

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
)

// The entries of the Secret that holds the keys.
const (
	// FieldCluster tells this cluster's frames from another's on the same segment.
	FieldCluster = "cluster"
	// FieldKey is the key that speakers sign with.
	FieldKey = "key"
	// FieldNextKey is accepted ahead of a rotation.
	FieldNextKey = "next-key"
	// FieldPreviousKey is still accepted after a rotation.
	FieldPreviousKey = "previous-key"
)

// MinKeyLength is the length in bytes of the shortest key.
const MinKeyLength = 16

// keyName is the part of a frame that says which key signed it: 8 bytes for the
// cluster, then 4 for the key.
type keyName [12]byte

const clusterLength = 8

type key struct {
	name   keyName
	secret [sha256.Size]byte
}

// Keyring holds the keys that frames may be signed with. The zero value has none.
type Keyring struct {
	keys []key // the first one signs
}

// ParseKeyring reads the data of the Secret. White space around a value is ignored.
func ParseKeyring(data map[string][]byte) (Keyring, error) {
	cluster := bytes.TrimSpace(data[FieldCluster])
	if len(cluster) == 0 {
		return Keyring{}, fmt.Errorf("entry %q is missing: set it to any text that no other cluster on the network uses", FieldCluster)
	}
	var ring Keyring
	for _, field := range []string{FieldKey, FieldNextKey, FieldPreviousKey} {
		text := bytes.TrimSpace(data[field])
		if len(text) == 0 && field != FieldKey {
			continue
		}
		if len(text) < MinKeyLength {
			return Keyring{}, fmt.Errorf("entry %q has %d bytes: set it to at least %d random ones", field, len(text), MinKeyLength)
		}
		k := key{secret: derive("secret", text)}
		clusterID, keyID := derive("cluster", cluster), derive("name", text)
		copy(k.name[:clusterLength], clusterID[:])
		copy(k.name[clusterLength:], keyID[:])
		ring.keys = append(ring.keys, k)
	}
	return ring, nil
}

func derive(purpose string, text []byte) [sha256.Size]byte {
	return sha256.Sum256(append([]byte("herald beacon "+purpose+"\x00"), text...))
}

// IsZero reports whether the keyring has no key.
func (r Keyring) IsZero() bool { return len(r.keys) == 0 }

// Equal reports whether two keyrings sign and accept the same frames.
func (r Keyring) Equal(o Keyring) bool { return slices.Equal(r.keys, o.keys) }

// Accepting returns a keyring that signs as r does and also accepts the key that old signs with.
func (r Keyring) Accepting(old Keyring) Keyring {
	if r.IsZero() || old.IsZero() {
		return r
	}
	return Keyring{keys: append(slices.Clone(r.keys), old.keys[0])}
}

// String keeps the keys out of logs.
func (r Keyring) String() string { return fmt.Sprintf("%d beacon keys", len(r.keys)) }

// find returns the key of that name, or why there is none.
func (r Keyring) find(name keyName) (key, error) {
	err := ErrOtherCluster
	for _, k := range r.keys {
		if k.name == name {
			return k, nil
		}
		if bytes.Equal(k.name[:clusterLength], name[:clusterLength]) {
			err = ErrUnknownKey
		}
	}
	return key{}, err
}
