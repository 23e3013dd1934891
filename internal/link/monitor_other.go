//go:build !linux

package link

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
)

var errNotLinux = fmt.Errorf("interfaces can be read on Linux only: %w", errors.ErrUnsupported)

// Run fails, for there is no netlink here.
func (m *Monitor) Run(context.Context) error { return errNotLinux }

// Neighbors fails, for there is no netlink here.
func Neighbors(int) ([]Neighbor, error) { return nil, errNotLinux }

// RouteTo fails, for there is no netlink here.
func RouteTo(netip.Addr) (int, error) { return 0, errNotLinux }
