package lab

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Arrival returns when the answer that Next last returned reached the port, by the kernel's
// clock. The kernel starts to note that at the first call, and until then gives the present.
func (p *Prober) Arrival() (time.Time, error) {
	raw, err := p.conn.SyscallConn()
	if err != nil {
		return time.Time{}, err
	}
	var stamp unix.Timespec
	var errno unix.Errno
	err = raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, unix.SIOCGSTAMPNS, uintptr(unsafe.Pointer(&stamp)))
	})
	switch errno {
	case 0:
		return time.Unix(stamp.Unix()), err
	case unix.ENOENT:
		return time.Now(), err
	default:
		return time.Time{}, errors.Join(err, errno)
	}
}
