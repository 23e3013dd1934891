//go:build !linux

package neighbor

import "errors"

// hostKernel has no sockets to give, for packet sockets are Linux's.
type hostKernel struct{ index int }

func (hostKernel) listen(protocol, bool) (socket, error) { return nil, errors.ErrUnsupported }
func (hostKernel) groupSocket() (groupSocket, error)     { return nil, errors.ErrUnsupported }
func (hostKernel) allMulticast() (sender, error)         { return nil, errors.ErrUnsupported }
