package lab

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// RequestFault is what a Proxy does to a request.
type RequestFault int

// The faults.
const (
	// Pass forwards the request and its reply.
	Pass RequestFault = iota
	// Fail answers 500, and Throttle 429, without asking the API server.
	Fail
	Throttle
	// Stall holds the request for StallTime, and then forwards it.
	Stall
	// LoseReply lets the API server do the work, and then resets the stream.
	LoseReply
)

// StallTime is how long a Stall lasts.
const StallTime = 3 * time.Second

const proxyAddress = apiHost + ":6444"

// Proxy stands between Herald's programs and the API server. The lab's own clients go around it.
type Proxy struct {
	api     *APIServer
	forward *httputil.ReverseProxy
	server  *http.Server

	mu     sync.Mutex // covers what follows
	choose func(*http.Request) RequestFault
	open   context.Context // ends the requests that began before the next Sever
	sever  context.CancelFunc
}

// StartProxy starts a proxy, through which the programs that start afterwards will go.
func (a *APIServer) StartProxy() (*Proxy, error) {
	l := a.lab
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(l.Config))
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(a.URL)
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	p := &Proxy{api: a, forward: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	}}
	p.open, p.sever = context.WithCancel(l.ctx)
	return p, errors.Join(p.Start(), l.writeAccounts("https://"+proxyAddress))
}

// Stop closes the proxy's connections and refuses new ones, as a dead API server's host does.
// A running proxy answers 502 for a dead API server, and at that clients list everything again.
func (p *Proxy) Stop() error { return p.server.Close() }

// Start undoes Stop.
func (p *Proxy) Start() error {
	listener, err := p.api.lab.Control.Listen("tcp", proxyAddress)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: p, ErrorLog: p.forward.ErrorLog}
	p.server = server
	p.api.lab.own(server)
	go func() { _ = server.ServeTLS(listener, p.api.CAFile, p.api.keyFile) }() // It ends with Stop or the lab.
	return nil
}

// Set makes choose decide about each request from now on, one call at a time. Nil passes all.
func (p *Proxy) Set(choose func(*http.Request) RequestFault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choose = choose
}

// Sever breaks off the requests under way, among them every watch.
func (p *Proxy) Sever() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sever()
	p.open, p.sever = context.WithCancel(context.Background())
}

// ServeHTTP serves one request.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fault := Pass
	p.mu.Lock()
	if p.choose != nil {
		fault = p.choose(r)
	}
	open := p.open
	p.mu.Unlock()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(open, cancel)()
	r = r.WithContext(ctx)

	switch fault {
	case Fail:
		http.Error(w, "the lab's proxy failed this request", http.StatusInternalServerError)
	case Throttle:
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the lab's proxy throttled this request", http.StatusTooManyRequests)
	case LoseReply:
		lossy := *p.forward
		lossy.ModifyResponse = func(*http.Response) error { return errors.New("lost") }
		lossy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
		lossy.ServeHTTP(w, r)
	case Stall:
		_ = Sleep(ctx, StallTime) // If the client has gone, forwarding fails.
		fallthrough
	case Pass:
		p.forward.ServeHTTP(w, r)
	}
}
