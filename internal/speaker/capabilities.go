package speaker

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RaiseCapabilities makes the process's permitted capabilities effective. The image's program
// starts with those of NET_RAW and NET_ADMIN that its pod was given as permitted only.
func RaiseCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData // the second has capabilities from number 32 on
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("reading the capabilities: %w", err)
	}
	if sets[0].Effective == sets[0].Permitted {
		return nil
	}
	sets[0].Effective = sets[0].Permitted
	//nolint:gosec // Each thread has capabilities of its own, and package unix sets only the caller's.
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0); errno != 0 {
		return fmt.Errorf("raising the capabilities: %w", errno)
	}
	return nil
}
