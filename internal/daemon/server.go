package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/herald-lb/herald/internal/version"
)

const (
	listenRetry    = time.Second
	maxConnections = 64
)

// newRegistry returns a registry that holds the series of the process itself.
func newRegistry(component string) *prometheus.Registry {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "herald_build_info",
		Help:        "Always 1. The labels name the program and its release.",
		ConstLabels: prometheus.Labels{"program": component, "version": version.Version},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	registry.MustRegister(build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// serverOptions says where and how the endpoints are served.
type serverOptions struct {
	MetricsPort int // 0 turns metrics off
	PlainHTTP   bool
	TLS         tlsOptions
	HealthHost  string // empty for every address
	HealthPort  int    // 0 turns the probes off
	PprofAddr   string // empty or "0" turns the profiler off
}

// endpoint is one HTTP server: metrics, probes and profiles each have a port of their own.
type endpoint struct {
	name, addr string
	handler    http.Handler
	tls        *tls.Config // nil for plain HTTP
}

// endpoints checks the options. The reviewer is asked about each scraper's token.
func (opts serverOptions) endpoints(metrics prometheus.Gatherer, health *Health, reviewer tokenReviewer, log *zap.Logger) (all []endpoint, err error) {
	if opts.MetricsPort != 0 {
		e, err := opts.metricsEndpoint(metrics, reviewer, log)
		if err != nil {
			return nil, err
		}
		all = append(all, e)
	}
	if opts.HealthPort != 0 {
		mux := http.NewServeMux()
		mux.Handle("GET /healthz", &health.Live)
		mux.Handle("GET /readyz", &health.Ready)
		all = append(all, endpoint{name: "health", addr: net.JoinHostPort(opts.HealthHost, strconv.Itoa(opts.HealthPort)), handler: mux})
	}
	if opts.PprofAddr != "" && opts.PprofAddr != "0" {
		if _, _, err := net.SplitHostPort(opts.PprofAddr); err != nil {
			return nil, fmt.Errorf("--pprof-bind-address %q: want a host and port such as 127.0.0.1:6060", opts.PprofAddr)
		}
		mux := http.NewServeMux()
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
		all = append(all, endpoint{name: "pprof", addr: opts.PprofAddr, handler: mux})
	}
	return all, nil
}

func (opts serverOptions) metricsEndpoint(metrics prometheus.Gatherer, reviewer tokenReviewer, log *zap.Logger) (endpoint, error) {
	e := endpoint{name: "metrics", addr: ":" + strconv.Itoa(opts.MetricsPort)}
	handler := promhttp.HandlerFor(metrics, promhttp.HandlerOpts{
		ErrorLog:            zap.NewStdLog(log),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: 4, // each one builds every series in memory
	})
	if !opts.PlainHTTP {
		var err error
		if e.tls, err = opts.TLS.config(log); err != nil {
			return endpoint{}, err
		}
		handler = newAuthorizer(handler, reviewer, log)
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+metricsPath, handler)
	e.handler = mux
	return e, nil
}

// run serves until ctx ends. It never fails: a port that another program holds,
// as MetalLB's speaker does during a migration, is tried again until it is free.
func (e endpoint) run(ctx context.Context, log *zap.Logger) {
	log = log.With(zap.String("endpoint", e.name), zap.String("address", e.addr))
	var logged string
	for {
		err := e.serve(ctx, log)
		if ctx.Err() != nil {
			return
		}
		if err.Error() != logged {
			logged = err.Error()
			log.Warn("cannot serve on this port; carrying on without it and trying again every second", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(listenRetry):
		}
	}
}

// serve always returns an error.
func (e endpoint) serve(ctx context.Context, log *zap.Logger) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", e.addr)
	if err != nil {
		return err
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if e.tls != nil {
		listener = tls.NewListener(listener, e.tls)
	}
	// A port scan makes a failed handshake, which is no news to an operator.
	handshakes, _ := zap.NewStdLogAt(log, zap.DebugLevel) // fails only for an unknown level
	server := &http.Server{
		Handler:           e.handler,
		ErrorLog:          handshakes,
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      time.Minute, // pprof extends it by a profile's length
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	log.Info("serving")
	return server.Serve(listener)
}
