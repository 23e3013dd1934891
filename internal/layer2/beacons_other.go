//go:build !linux

package layer2

import (
	"errors"

	"github.com/herald-lb/herald/internal/model"
)

// beaconSocket exists only on Linux.
type beaconSocket struct{}

// listenForBeacons fails on this system.
func listenForBeacons(int) (*beaconSocket, error) { return nil, errors.ErrUnsupported }

// Read fails on this system.
func (*beaconSocket) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// Send fails on this system.
func (*beaconSocket) Send(model.MAC, []byte) error { return errors.ErrUnsupported }

// Close does nothing on this system.
func (*beaconSocket) Close() error { return nil }
