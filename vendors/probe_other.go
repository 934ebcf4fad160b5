//go:build !unix

package vendors

import (
	"errors"
	"syscall"
)

const canProbe = false

func readNow(syscall.RawConn, []byte) (int, error) { return 0, errors.ErrUnsupported }
