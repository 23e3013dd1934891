package bgp

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

const (
	markerSize     = 16
	headerSize     = wire.BGP_HEADER_LENGTH
	maxMessageSize = wire.BGP_MAX_MESSAGE_LENGTH
)

var marker = bytes.Repeat([]byte{0xff}, markerSize)

// minimumSize has every message type that we know (RFC 4271, 6.1; RFC 2918, 3).
var minimumSize = map[uint8]int{
	wire.BGP_MSG_OPEN:          29,
	wire.BGP_MSG_UPDATE:        23,
	wire.BGP_MSG_NOTIFICATION:  21,
	wire.BGP_MSG_KEEPALIVE:     19,
	wire.BGP_MSG_ROUTE_REFRESH: 23,
}

// frame is a message whose header has been checked.
type frame struct {
	kind uint8
	body []byte // valid until the next read
}

// frameReader cuts a stream into messages in a fixed buffer, however much a router sends.
type frameReader struct{ r *bufio.Reader }

func newFrameReader(r io.Reader) frameReader {
	return frameReader{bufio.NewReaderSize(r, 4*maxMessageSize)}
}

// next returns a *notification for a header that RFC 4271, 6.1 refuses.
func (fr frameReader) next() (frame, error) {
	header, err := fr.r.Peek(headerSize)
	if err != nil {
		return frame{}, err
	}
	size, kind := int(binary.BigEndian.Uint16(header[markerSize:])), header[headerSize-1]
	minimum, known := minimumSize[kind]
	switch {
	case !bytes.Equal(header[:markerSize], marker):
		return frame{}, newNotification(errNotSynchronized, nil, "the other end does not speak BGP: check peerAddress and peerPort")
	case size < max(headerSize, minimum), size > maxMessageSize, kind == wire.BGP_MSG_KEEPALIVE && size != headerSize:
		return frame{}, newNotification(errBadLength, bytes.Clone(header[markerSize:markerSize+2]),
			fmt.Sprintf("the router sent a message of type %d with the impossible length %d", kind, size))
	case !known:
		return frame{}, newNotification(errBadType, []byte{kind}, fmt.Sprintf("the router sent a message of the unknown type %d", kind))
	}
	message, err := fr.r.Peek(size)
	if err != nil {
		return frame{}, err
	}
	_, err = fr.r.Discard(size)
	return frame{kind, message[headerSize:]}, err
}
