package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// Get makes an HTTP request from the host, and returns the body if the status is 200.
func (h *Host) Get(url string) (string, error) {
	request, err := http.NewRequestWithContext(h.lab.ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	return read(h.HTTPClient(3*time.Second), request)
}

func read(client *http.Client, request *http.Request) (string, error) {
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", request.URL, response.Status, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// Page is a Pod's answer to an HTTP request.
type Page struct {
	// Node is the name of the Pod's node.
	Node string
	// Client is the source address that the Pod saw.
	Client netip.Addr
}

// Fetch makes one HTTP request of a Service's address, and gives up after 3 s.
func (h *Host) Fetch(addr netip.Addr) (page Page, err error) {
	body, err := h.Get("http://" + netip.AddrPortFrom(addr, HTTPPort).String())
	if err != nil {
		return page, err
	}
	var client string
	if _, err := fmt.Sscanf(body, pageFormat, &page.Node, &client); err != nil {
		return page, fmt.Errorf("%s answered %q: %w", addr, body, err)
	}
	page.Client, err = netip.ParseAddr(client)
	return page, err
}

// WaitServed waits until each address has answered a Fetch.
func (h *Host) WaitServed(addrs ...netip.Addr) error {
	for _, addr := range addrs {
		if err := h.lab.Eventually(func() error { _, err := h.Fetch(addr); return err }); err != nil {
			return err
		}
	}
	return nil
}

// Connection is a long-lived TCP connection to a Pod.
type Connection struct {
	// Addr is the Service's address, and Node the name of the Pod's node.
	Addr netip.Addr
	Node string

	conn    net.Conn
	lines   *bufio.Reader
	timeout time.Duration
}

const connectionTimeout = 15 * time.Second

// Connect opens a connection to a Service's address. It is closed with the lab at the latest.
func (h *Host) Connect(addr netip.Addr) (*Connection, error) {
	ctx, cancel := context.WithTimeout(h.lab.ctx, connectionTimeout)
	defer cancel()
	conn, err := h.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, EchoPort).String())
	if err != nil {
		return nil, err
	}
	c := &Connection{Addr: addr, conn: conn, lines: bufio.NewReader(conn), timeout: connectionTimeout}
	h.lab.own(c)
	c.Node, err = c.readLine()
	return c, err
}

func (c *Connection) readLine() (string, error) {
	if err := c.conn.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return "", err
	}
	line, err := c.lines.ReadString('\n')
	return strings.TrimSpace(line), err
}

// Check sends a line, and fails unless it comes back.
func (c *Connection) Check() error {
	sent := time.Now().Format(time.RFC3339Nano)
	err := c.conn.SetDeadline(time.Now().Add(c.timeout))
	if err == nil {
		_, err = fmt.Fprintln(c.conn, sent)
	}
	var got string
	if err == nil {
		got, err = c.readLine()
	}
	if err == nil && got != sent {
		err = fmt.Errorf("sent %q and got %q", sent, got)
	}
	if err != nil {
		return fmt.Errorf("the connection to %s on %s broke: %w", c.Addr, c.Node, err)
	}
	return nil
}

// Close resets the connection.
func (c *Connection) Close() error {
	_ = c.conn.(*net.TCPConn).SetLinger(0) // so that no socket outlives the lab and holds its namespace
	return c.conn.Close()
}
