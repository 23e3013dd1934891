package lab

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"
)

// The ports that every Pod serves, and that a Service has unless it says otherwise.
const (
	// HTTPPort answers any request with the node's name and the client's address.
	HTTPPort = 80
	// EchoPort greets a TCP connection with the node's name and then echoes it. It
	// answers any UDP datagram with the node's name.
	EchoPort = 7
)

// Pod is a namespace behind a node in which this process serves HTTPPort and EchoPort.
type Pod struct {
	*Host
	node string

	mu    sync.Mutex
	conns map[net.Conn]struct{} // open on EchoPort
}

func (n *Node) startPod() error {
	h, err := n.lab.NewHost("pod-" + n.Name)
	if err != nil {
		return err
	}
	gateway := podNetwork(n.number, 1)
	h.Port = &Port{Interface: "eth0", Pair: podNetwork(n.number, 2), host: h}
	n.Pod = &Pod{Host: h, node: n.Name, conns: map[net.Conn]struct{}{}}
	if err := errors.Join(
		n.IP("link add veth0 type veth peer name eth0 netns "+h.NetnsPath(),
			fmt.Sprintf("address add %s/24 dev veth0", gateway.V4), fmt.Sprintf("address add %s/64 dev veth0", gateway.V6), "link set veth0 up"),
		h.IP(fmt.Sprintf("address add %s/24 dev eth0", h.V4), fmt.Sprintf("address add %s/64 dev eth0 nodad", h.V6), "link set eth0 up"),
		h.defaultRoutes(gateway),
	); err != nil {
		return err
	}
	return errors.Join(n.Pod.serve(h.V4), n.Pod.serve(h.V6))
}

// serve starts goroutines that end when the lab closes their sockets.
func (p *Pod) serve(addr netip.Addr) error {
	web, err := p.Listen("tcp", netip.AddrPortFrom(addr, HTTPPort).String())
	if err != nil {
		return err
	}
	stream, err := p.Listen("tcp", netip.AddrPortFrom(addr, EchoPort).String())
	if err != nil {
		return err
	}
	datagrams, err := p.ListenPacket("udp", netip.AddrPortFrom(addr, EchoPort).String())
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == DownloadPath {
			serveDownload(w, r)
			return
		}
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintf(w, pageFormat, p.node, client)
	})}
	p.lab.own(server)
	p.lab.own(closerFunc(func() error { p.dropConnections(); return nil }))
	go func() { _ = server.Serve(web) }()
	go func() {
		for conn, err := stream.Accept(); err == nil; conn, err = stream.Accept() {
			go p.echo(conn)
		}
	}()
	go func() {
		buffer := make([]byte, 64)
		for _, from, err := datagrams.ReadFrom(buffer); err == nil; _, from, err = datagrams.ReadFrom(buffer) {
			_, _ = datagrams.WriteTo([]byte(p.node), from) // A lost answer is what the meter measures.
		}
	}()
	return nil
}

// On HTTPPort, DownloadPath gives DownloadSize bytes in about four seconds.
const (
	DownloadPath = "/download"
	DownloadSize = 40_000_000
)

func serveDownload(w http.ResponseWriter, r *http.Request) {
	const blocks = 400
	w.Header().Set("Content-Length", strconv.Itoa(DownloadSize))
	block := make([]byte, DownloadSize/blocks)
	for range blocks {
		if _, err := w.Write(block); err != nil || Sleep(r.Context(), 10*time.Millisecond) != nil {
			return
		}
	}
}

const pageFormat = "Hello from the pod on %s to %s\n"

func (p *Pod) echo(conn net.Conn) {
	p.mu.Lock()
	p.conns[conn] = struct{}{}
	p.mu.Unlock()
	fmt.Fprintln(conn, p.node)
	_, _ = io.Copy(conn, conn) // The client is the one to notice a break.
	p.mu.Lock()
	delete(p.conns, conn)
	p.mu.Unlock()
	_ = conn.Close()
}

func (p *Pod) dropConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.(*net.TCPConn).SetLinger(0) // so that no socket outlives the lab and holds its namespace
		_ = conn.Close()
	}
}
