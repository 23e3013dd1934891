package daemon

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func listen(t *testing.T) (net.Listener, int) {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l, l.Addr().(*net.TCPAddr).Port
}

func start(t *testing.T, opts serverOptions, health *Health, log *zap.Logger) {
	t.Helper()
	endpoints, err := opts.endpoints(newRegistry("speaker"), health, &apiServer{}, log)
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for _, e := range endpoints {
		wg.Go(func() { e.run(t.Context(), log) })
	}
	t.Cleanup(wg.Wait)
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// get waits until the URL answers.
func get(t *testing.T, url, token string) (status int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	eventually(t, url, func() bool {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := client.Do(req)
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		raw, err := io.ReadAll(resp.Body)
		status, body = resp.StatusCode, string(raw)
		return err == nil
	})
	return status, body
}

func TestMetrics(t *testing.T) {
	for _, c := range []struct {
		plain         bool
		scheme, token string
		want          int
	}{
		{false, "https", "prometheus", 200},
		{false, "https", "", 401},
		{false, "http", "prometheus", 400},
		{true, "http", "", 200},
	} {
		l, port := listen(t)
		l.Close()
		start(t, serverOptions{MetricsPort: port, PlainHTTP: c.plain}, newHealth(), zap.NewNop())
		status, body := get(t, c.scheme+"://"+l.Addr().String()+"/metrics", c.token)
		if status != c.want || strings.Contains(body, `herald_build_info{program="speaker"`) != (c.want == 200) {
			t.Errorf("%+v: got %d %.200q", c, status, body)
		}
	}
}

func TestProbesComeUpOnceTheirPortIsFree(t *testing.T) {
	other, port := listen(t)
	core, logs := observer.New(zap.WarnLevel)
	health := newHealth()
	start(t, serverOptions{HealthHost: "127.0.0.1", HealthPort: port}, health, zap.New(core))
	eventually(t, "a warning", func() bool { return logs.Len() == 1 })
	other.Close()

	expect := func(path string, status int, body string) {
		t.Helper()
		if gotStatus, gotBody := get(t, "http://"+other.Addr().String()+path, ""); gotStatus != status || gotBody != body {
			t.Errorf("%s: got %d %q, want %d %q", path, gotStatus, gotBody, status, body)
		}
	}
	expect("/healthz", 200, "ok\n")
	expect("/readyz", 503, "starting\n")
	var synced atomic.Bool
	health.Ready.Add("caches", Until(synced.Load, "still listing"))
	expect("/readyz", 503, "[-] caches: still listing\nfailed\n")
	synced.Store(true)
	expect("/readyz", 200, "[+] caches\nok\n")
}

func TestProfiler(t *testing.T) {
	l, _ := listen(t)
	l.Close()
	start(t, serverOptions{PprofAddr: l.Addr().String()}, newHealth(), zap.NewNop())
	if status, body := get(t, "http://"+l.Addr().String()+"/debug/pprof/goroutine?debug=1", ""); status != 200 || !strings.HasPrefix(body, "goroutine profile") {
		t.Errorf("got %d %.100q", status, body)
	}
}

func TestTLSFlags(t *testing.T) {
	config, err := tlsOptions{MinVersion: "VersionTLS12", CipherSuites: " tls_ecdhe_ecdsa_with_aes_128_gcm_sha256, ", Curves: "29, CurveP256"}.config(zap.NewNop())
	if err != nil || config.MinVersion != tls.VersionTLS12 || len(config.CipherSuites) != 1 || len(config.CurvePreferences) != 2 || config.CurvePreferences[0] != tls.X25519 {
		t.Errorf("got %+v, %v", config, err)
	}
	for flag, opts := range map[string]tlsOptions{
		"--tls-min-version":       {MinVersion: "VersionTLS10"},
		"--tls-cipher-suites":     {CipherSuites: "TLS_RSA_WITH_RC4_128_SHA"},
		"--tls-curve-preferences": {Curves: "P-255"},
	} {
		if _, err := opts.config(zap.NewNop()); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%+v: got %v, want an error that names %s", opts, err, flag)
		}
	}
}

func TestCertificateFollowsItsFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		config, err := tlsOptions{CertDir: dir}.config(zap.NewNop())
		if err != nil {
			t.Fatal(err)
		}
		served := func() []byte {
			time.Sleep(certificateReread)
			certificate, err := config.GetCertificate(nil)
			if err != nil {
				t.Fatal(err)
			}
			return certificate.Certificate[0]
		}
		write := func(name, kind string, der []byte) {
			if err := os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		last := served()
		for range 2 {
			next, _ := selfSigned()
			key, _ := x509.MarshalPKCS8PrivateKey(next.PrivateKey)
			write("tls.crt", "CERTIFICATE", next.Certificate[0])
			if !bytes.Equal(served(), last) {
				t.Fatal("a half-written pair replaced the certificate")
			}
			write("tls.key", "PRIVATE KEY", key)
			if last = served(); !bytes.Equal(last, next.Certificate[0]) {
				t.Fatal("the new certificate is not served")
			}
		}
	})
}

func TestLogLevels(t *testing.T) {
	for name, want := range map[string]int{"all": 4, "debug": 4, "info": 3, "WARN": 2, "error": 1, "none": 0} {
		c := New(Controller)
		if err := c.parse([]string{"--log-level", name}, func(string) string { return "" }); err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		log := newLogger(&out, logLevels[c.logLevel])
		log.Debug("a\nb")
		log.Info("b")
		log.Warn("c")
		log.Error("d")
		if got := strings.Count(out.String(), "\n"); got != want {
			t.Errorf("%s: %d lines, want %d", name, got, want)
		}
	}
}
