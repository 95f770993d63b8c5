package cgroup

import (
	"sync"
	"syscall"
)

// spareBytes is about what a busy supervisor allocates before a killed command's first pages are free.
const spareBytes = 2 << 20

// holdSpare takes some RAM, to be freed just before a kill. A process that we kill
// is no longer a candidate for the OOM killer while its pages are still charged.
// At an enclosing cgroup's limit, the supervisor's next page would then cost its life.
func holdSpare() (free func()) {
	pages, err := syscall.Mmap(-1, 0, spareBytes, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_POPULATE)
	if err != nil {
		return func() {}
	}
	return sync.OnceFunc(func() { _ = syscall.Munmap(pages) })
}
