// Command web is the program in the cluster's test pods. It answers as the lab's Pod does.
// With arguments it only waits, like a sandbox's pause, and holds each --hold=ADDRESS open.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

var streams sync.WaitGroup

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if len(os.Args) == 1 {
		node := os.Getenv("NODE_NAME")
		go func() { log.Fatal(servePages(":80", node)) }()
		go func() { log.Fatal(serveStreams(node)) }()
		go func() { log.Fatal(serveDatagrams(node)) }()
	}
	for _, arg := range os.Args[1:] {
		if address, ok := strings.CutPrefix(arg, "--hold="); ok {
			go func() { log.Fatal(servePages(address, "")) }()
		}
	}
	<-ctx.Done()
	if os.Getenv("DRAIN") != "" {
		// As an ingress controller does: serve until kube-proxy has surely heard, and then finish what is open.
		time.Sleep(5 * time.Second)
		streams.Wait()
	}
}

func servePages(address, node string) error {
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintf(w, "Hello from the pod on %s to %s\n", node, client)
	}))
}

func serveStreams(node string) error {
	listener, err := net.Listen("tcp", ":7")
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			streams.Go(func() {
				defer conn.Close()
				fmt.Fprintln(conn, node)
				_, _ = io.Copy(conn, conn) // The client is the one to notice a break.
			})
		}
	}
	return err
}

func serveDatagrams(node string) error {
	conn, err := net.ListenPacket("udp", ":7")
	for buffer := make([]byte, 64); err == nil; {
		var from net.Addr
		if _, from, err = conn.ReadFrom(buffer); err == nil {
			_, _ = conn.WriteTo([]byte(node), from) // A lost answer is what the meter measures.
		}
	}
	return err
}
