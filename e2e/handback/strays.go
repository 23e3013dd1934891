package handback

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/herald-lb/herald/e2e/lab"
)

// StrayPort is the first of the ports that SendStrays sends to.
const StrayPort = 4444

// SendStrays sends n TCP ACKs to an IPv4 address, each of another connection that never was.
func SendStrays(from *lab.Host, addr netip.Addr, n int) error {
	raw, err := from.ListenPacket("ip4:tcp", from.V4.String())
	if err != nil {
		return err
	}
	defer raw.Close()
	const flagACK = 0x10
	header := []byte{12: 5 << 4, 13: flagACK, 19: 0}
	for i := 0; i < n && err == nil; i++ {
		binary.BigEndian.PutUint16(header, uint16(i))
		binary.BigEndian.PutUint16(header[2:], uint16(StrayPort+i>>16))
		_, err = raw.WriteTo(header, &net.IPAddr{IP: addr.AsSlice()})
	}
	return err
}

// CountFrames counts, from now on, the TCP frames for an address that cross the switch and match an nftables expression.
func CountFrames(l *lab.Lab, addr netip.Addr, match string) (read func() (int, error), err error) {
	family := "ip6"
	if addr.Is4() {
		family = "ip"
	}
	return func() (frames int, err error) {
		rules, err := l.Switch.Run("nft", "list", "chain", "bridge", "lab", "custom")
		if _, counter, _ := strings.Cut(rules, "counter"); err == nil {
			_, err = fmt.Sscanf(counter, " packets %d", &frames)
		}
		return frames, err
	}, l.FilterSwitch(fmt.Sprintf("%s daddr %s meta l4proto tcp %s counter", family, addr, match))
}
