//go:build !linux

package sockopt

import "errors"

func (Options) apply(int, bool) error { return errors.ErrUnsupported }

// ReceivedTTL finds nothing on this system.
func ReceivedTTL([]byte) int { return 0 }
