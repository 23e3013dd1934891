package daemon

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"go.uber.org/zap"
)

// certificateReread is how old the certificate in memory may be when a client connects.
const certificateReread = 10 * time.Second

// tlsOptions holds the TLS flags as they were typed.
type tlsOptions struct {
	CertDir      string // holds tls.crt and tls.key; empty for a self-signed certificate
	MinVersion   string
	CipherSuites string
	Curves       string
}

func (o tlsOptions) config(log *zap.Logger) (*tls.Config, error) {
	version, versionErr := parseVersion(o.MinVersion)
	suites, suitesErr := parseCipherSuites(o.CipherSuites)
	curves, curvesErr := parseCurves(o.Curves)
	if err := errors.Join(versionErr, suitesErr, curvesErr); err != nil {
		return nil, err
	}
	if len(suites) > 0 && version == tls.VersionTLS13 {
		log.Warn("--tls-cipher-suites has no effect on TLS 1.3; add --tls-min-version=VersionTLS12 or remove it")
	}
	fallback, err := selfSigned()
	if err != nil {
		return nil, fmt.Errorf("making a self-signed certificate: %w", err)
	}
	source := &certificateSource{dir: o.CertDir, log: log, current: fallback}
	return &tls.Config{MinVersion: version, CipherSuites: suites, CurvePreferences: curves, GetCertificate: source.get}, nil
}

func parseVersion(text string) (uint16, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "", "versiontls13", "1.3":
		return tls.VersionTLS13, nil
	case "versiontls12", "1.2":
		return tls.VersionTLS12, nil
	default:
		return 0, fmt.Errorf("--tls-min-version %q: want VersionTLS12 or VersionTLS13", text)
	}
}

func parseCipherSuites(text string) ([]uint16, error) {
	var ids []uint16
	secure := tls.CipherSuites()
	for _, name := range items(text) {
		i := slices.IndexFunc(secure, func(s *tls.CipherSuite) bool { return strings.EqualFold(s.Name, name) })
		if i < 0 {
			return nil, fmt.Errorf("--tls-cipher-suites: %q is unknown or insecure; want IANA names such as TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", name)
		}
		ids = append(ids, secure[i].ID)
	}
	return ids, nil
}

func parseCurves(text string) ([]tls.CurveID, error) {
	known := []tls.CurveID{tls.X25519MLKEM768, tls.SecP256r1MLKEM768, tls.SecP384r1MLKEM1024, tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}
	var ids []tls.CurveID
	for _, name := range items(text) {
		i := slices.IndexFunc(known, func(id tls.CurveID) bool {
			return strings.EqualFold(id.String(), name) || strconv.Itoa(int(id)) == name
		})
		if i < 0 {
			return nil, fmt.Errorf("--tls-curve-preferences: %q is unknown; want names from %v, or their IANA numbers", name, known)
		}
		ids = append(ids, known[i])
	}
	return ids, nil
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// certificateSource follows the files of a mounted Secret. While they are missing
// or broken it serves the last good certificate, at first a self-signed one.
type certificateSource struct {
	dir string
	log *zap.Logger

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
}

func (s *certificateSource) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dir != "" && time.Since(s.readAt) >= certificateReread {
		s.readAt = time.Now()
		if pair, err := tls.LoadX509KeyPair(filepath.Join(s.dir, "tls.crt"), filepath.Join(s.dir, "tls.key")); err != nil {
			s.log.Warn("cannot load tls.crt and tls.key from --metrics-cert-dir; keeping the certificate in use", zap.Error(err))
		} else {
			s.current = &pair
		}
	}
	return s.current, nil
}

func selfSigned() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "herald-metrics"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
