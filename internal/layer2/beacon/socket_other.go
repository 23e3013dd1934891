//go:build !linux

package beacon

import (
	"errors"

	"github.com/herald-lb/herald/internal/link"
)

// Socket exists only on Linux.
type Socket struct{}

// Listen fails on this system.
func Listen(int) (*Socket, error) { return nil, errors.ErrUnsupported }

// Read fails on this system.
func (*Socket) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// Send fails on this system.
func (*Socket) Send(link.MAC, []byte) error { return errors.ErrUnsupported }

// Close does nothing on this system.
func (*Socket) Close() error { return nil }
