package bgp

import (
	"net"
	"net/netip"
	"testing"

	ip4 "golang.org/x/net/ipv4"
)

func TestEBGPIsNotHeldToOneHop(t *testing.T) {
	loopback := addr("127.0.0.1")
	router, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0)))
	if err != nil {
		t.Fatal(err)
	}
	defer router.Close()
	peer := testPeer("router")
	peer.Port = netip.MustParseAddrPort(router.Addr().String()).Port()
	tcp, err := dialTCP(t.Context(), peer, addrPair{loopback, loopback})
	if err != nil {
		t.Fatal(err)
	}
	defer tcp.Close()
	if ttl, err := ip4.NewConn(tcp).TTL(); err != nil || ttl != 255 {
		t.Errorf("TTL = %d (%v), want 255", ttl, err)
	}
}
