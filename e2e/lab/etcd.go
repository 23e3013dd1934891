package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"
)

// Backup is a copy of etcd's data. It can be restored any number of times.
type Backup struct{ dir string }

func (a *APIServer) etcdData() string { return a.etcd.host.lab.path("etcd") }

// Backup copies etcd's data. etcd is frozen for that moment, and nothing else is disturbed.
func (a *APIServer) Backup() (Backup, error) {
	dir, err := os.MkdirTemp(a.lab.Dir, "etcd-backup-")
	if err != nil {
		return Backup{}, err
	}
	if err := a.etcd.Pause(); err != nil {
		return Backup{}, err
	}
	return Backup{dir}, errors.Join(a.copyData(a.etcdData(), dir), a.etcd.Resume())
}

// Restore puts the cluster back to a backup, revision and all, as Kubernetes' manual says to:
// with the API server stopped, and started afterwards. Herald's programs keep running.
func (a *APIServer) Restore(b Backup) error {
	a.Kill()
	if err := a.RestoreEtcd(b); err != nil {
		return err
	}
	return a.Start()
}

// RestoreEtcd is Restore without a restart of the API server, whose caches then keep the lost state.
func (a *APIServer) RestoreEtcd(b Backup) error {
	etcd, data := a.etcd, a.etcdData()
	etcd.Kill()
	if err := errors.Join(os.RemoveAll(data), a.copyData(b.dir, data)); err != nil {
		return err
	}
	if err := etcd.Start(); err != nil {
		return err
	}
	return a.waitEtcd()
}

func (a *APIServer) waitEtcd() error {
	return a.etcd.await(func() error {
		_, err := a.lab.Control.Get(etcdURL + "/health")
		return err
	})
}

// copyData leaves holes for the zeros that make up most of etcd's log files.
func (a *APIServer) copyData(from, to string) error {
	_, err := a.lab.Control.Run("cp", "--archive", "--sparse=always", "--no-target-directory", from, to)
	return err
}

// revision is a revision of etcd, which its JSON gateway writes as a string.
type revision string

// etcdRange names one key, or those from Key up to End.
type etcdRange struct {
	Key      []byte `json:"key"`
	End      []byte `json:"range_end,omitempty"`
	KeysOnly bool   `json:"keys_only,omitempty"`
}

type etcdReply struct {
	Header struct{ Revision revision }
	KVs    []struct {
		Key      []byte
		Modified revision `json:"mod_revision"`
	}
}

// etcdCall calls a method of etcd's KV service.
func (a *APIServer) etcdCall(method string, args any) (reply etcdReply, err error) {
	body, err := json.Marshal(args)
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(a.lab.ctx, http.MethodPost, etcdURL+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	text, err := read(a.lab.Control.HTTPClient(time.Minute), request)
	if err == nil {
		err = json.Unmarshal([]byte(text), &reply)
	}
	return reply, err
}

// Compact makes etcd forget all history before its present revision.
func (a *APIServer) Compact() error {
	// A write of our own makes sure that the revision is not compacted already.
	reply, err := a.etcdCall("put", etcdRange{Key: []byte("lab")})
	if err == nil {
		_, err = a.etcdCall("compaction", map[string]any{"revision": reply.Header.Revision, "physical": true})
	}
	return err
}

// etcdKeys returns the key of every object, with the revision of its last change.
func (a *APIServer) etcdKeys() (map[string]revision, error) {
	reply, err := a.etcdCall("range", etcdRange{Key: []byte("/registry/"), End: []byte("/registry0"), KeysOnly: true})
	keys := map[string]revision{}
	for _, kv := range reply.KVs {
		keys[string(kv.Key)] = kv.Modified
	}
	return keys, err
}

func (a *APIServer) etcdDelete(keys map[string]revision) error {
	const maxOperations = 128 // in one transaction
	for chunk := range slices.Chunk(slices.Collect(maps.Keys(keys)), maxOperations) {
		var operations []map[string]etcdRange
		for _, key := range chunk {
			operations = append(operations, map[string]etcdRange{"request_delete_range": {Key: []byte(key)}})
		}
		if _, err := a.etcdCall("txn", map[string]any{"success": operations}); err != nil {
			return err
		}
	}
	return nil
}
