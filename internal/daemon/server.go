package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"sync"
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

// Server serves metrics, probes and profiles, each on a port of its own.
type Server struct {
	log       *zap.Logger
	endpoints []endpoint
}

type endpoint struct {
	name, addr string
	handler    http.Handler
	tls        *tls.Config // nil for plain HTTP
}

// newServer checks the options. The reviewer is asked about each scraper's token.
func newServer(opts serverOptions, metrics prometheus.Gatherer, health *Health, reviewer tokenReviewer, log *zap.Logger) (*Server, error) {
	s := &Server{log: log}
	if opts.MetricsPort != 0 {
		e, err := metricsEndpoint(opts, metrics, reviewer, log)
		if err != nil {
			return nil, err
		}
		s.endpoints = append(s.endpoints, e)
	}
	if opts.HealthPort != 0 {
		mux := http.NewServeMux()
		mux.Handle("GET /healthz", &health.Live)
		mux.Handle("GET /readyz", &health.Ready)
		s.endpoints = append(s.endpoints, endpoint{name: "health", addr: net.JoinHostPort(opts.HealthHost, strconv.Itoa(opts.HealthPort)), handler: mux})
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
		s.endpoints = append(s.endpoints, endpoint{name: "pprof", addr: opts.PprofAddr, handler: mux})
	}
	return s, nil
}

func metricsEndpoint(opts serverOptions, metrics prometheus.Gatherer, reviewer tokenReviewer, log *zap.Logger) (endpoint, error) {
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

// Run serves until ctx ends. It never fails: a port that another program holds,
// as MetalLB's speaker does during a migration, is tried again until it is free.
func (s *Server) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, e := range s.endpoints {
		wg.Go(func() { e.run(ctx, s.log.With(zap.String("endpoint", e.name), zap.String("address", e.addr))) })
	}
	wg.Wait()
}

func (e endpoint) run(ctx context.Context, log *zap.Logger) {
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
	handshakes, err := zap.NewStdLogAt(log, zap.DebugLevel)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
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
