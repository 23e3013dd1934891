package bgp

import (
	"bytes"
	"fmt"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// errorCode is a NOTIFICATION's code and subcode.
type errorCode struct{ code, subcode uint8 }

var (
	errNotSynchronized = errorCode{1, 1}
	errBadLength       = errorCode{1, 2}
	errBadType         = errorCode{1, 3}
	errMalformedOpen   = errorCode{2, 0}
	errBadVersion      = errorCode{2, 1}
	errBadAS           = errorCode{2, 2}
	errBadID           = errorCode{2, 3}
	errBadParameter    = errorCode{2, 4}
	errBadHoldTime     = errorCode{2, 6}
	errBadCapability   = errorCode{2, 7}
	errHoldTimer       = errorCode{4, 0}
	errInOpenSent      = errorCode{5, 1}
	errInOpenConfirm   = errorCode{5, 2}
	errInEstablished   = errorCode{5, 3}
	ceaseMaxPrefixes   = errorCode{6, 1}
	ceaseShutdown      = errorCode{6, 2}
	ceaseDeconfigured  = errorCode{6, 3}
	ceaseReset         = errorCode{6, 4}
	ceaseRejected      = errorCode{6, 5}
	ceaseReconfigured  = errorCode{6, 6}
	ceaseCollision     = errorCode{6, 7}
	ceaseNoResources   = errorCode{6, 8}
	ceaseHardReset     = errorCode{6, 9}
	ceaseBFDDown       = errorCode{6, 10}
	errSendHoldTimer   = errorCode{8, 0}
)

// meanings says what a router means by a code. Subcode zero stands for those not listed.
var meanings = map[errorCode]string{
	{1, 0}:            "the router could not read a message of ours",
	errMalformedOpen:  "the router refused our OPEN",
	errBadVersion:     "the router does not speak BGP version 4",
	errBadAS:          "wrong AS: the router expects another AS from this node; make myASN (or localASN) match its remote AS",
	errBadID:          "the router refused our router ID: set a routerID that it does not use itself",
	errBadHoldTime:    "the router refused our hold time: raise holdTime",
	errBadCapability:  "the router needs a capability or address family that this session does not offer",
	{3, 0}:            "the router refused a route of ours",
	errHoldTimer:      "the router's hold timer expired: our messages did not reach it",
	{5, 0}:            "the router did not expect a message of ours",
	{6, 0}:            "the router ended the session",
	ceaseMaxPrefixes:  "we sent more prefixes than the router allows: raise its limit or aggregate",
	ceaseShutdown:     "the session was shut down on the router",
	ceaseDeconfigured: "this node was removed from the router's configuration",
	ceaseReset:        "the session was reset on the router",
	ceaseRejected:     "the router rejected the connection: add this node as a neighbor there",
	ceaseReconfigured: "the router's configuration changed",
	ceaseCollision:    "the router already has a session with this address: if another BGP daemon runs on the node, set another sourceAddress",
	ceaseNoResources:  "the router is out of resources",
	ceaseBFDDown:      "the router's BFD session with this node went down",
	errSendHoldTimer:  "the router could not send to us for too long",
}

// notification is the error that ends a session with a NOTIFICATION, in either direction.
type notification struct {
	errorCode
	data     []byte
	reason   string
	received bool
}

func (n *notification) Error() string { return n.reason }

// newNotification returns the error that makes a connection send a NOTIFICATION and close.
func newNotification(code errorCode, data []byte, reason string) *notification {
	return &notification{errorCode: code, data: data, reason: reason}
}

// shutdown carries its reason to the router's log (RFC 9003).
func shutdown(reason string) *notification {
	return newNotification(ceaseShutdown, append([]byte{byte(len(reason))}, reason...), reason)
}

func (n *notification) message() *wire.BGPMessage {
	return wire.NewBGPNotificationMessage(n.code, n.subcode, n.data)
}

// parseNotification takes a body of at least two bytes.
func parseNotification(body []byte) *notification {
	n := &notification{errorCode: errorCode{body[0], body[1]}, data: bytes.Clone(body[2:]), received: true}
	if n.errorCode == ceaseHardReset && len(n.data) >= 2 { // wraps the real one (RFC 8538, 3.1)
		n.errorCode, n.data = errorCode{n.data[0], n.data[1]}, n.data[2:]
	}
	meaning, ok := meanings[n.errorCode]
	if !ok {
		meaning, ok = meanings[errorCode{n.code, 0}]
	}
	if !ok {
		meaning = "the router ended the session"
	}
	if (n.errorCode == ceaseShutdown || n.errorCode == ceaseReset) && len(n.data) > 1 && n.data[0] > 0 && int(n.data[0]) < len(n.data) {
		meaning += fmt.Sprintf(", with the message %q", n.data[1:1+int(n.data[0])])
	}
	n.reason = fmt.Sprintf("%s (NOTIFICATION %d/%d)", meaning, n.code, n.subcode)
	return n
}

// persistent reports whether the next attempt is likely to end the same way.
func (n *notification) persistent() bool {
	switch n.errorCode {
	case ceaseMaxPrefixes, ceaseNoResources:
		return true
	case errHoldTimer:
		return false
	}
	return n.code != wire.BGP_ERROR_CEASE
}
