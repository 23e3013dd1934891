package lab

import (
	"errors"
	"os"
	"slices"
)

// Backup is a copy of etcd's data. It can be restored any number of times.
type Backup struct{ dir string }

func (a *APIServer) etcd() *Process {
	all := a.lab.Processes()
	return all[slices.IndexFunc(all, func(p *Process) bool { return p.Name == "etcd" })]
}

// Backup copies etcd's data. etcd is frozen for that moment, and nothing else is disturbed.
func (a *APIServer) Backup() (Backup, error) {
	dir, err := os.MkdirTemp(a.lab.Dir, "etcd-backup-")
	if err != nil {
		return Backup{}, err
	}
	if err := a.etcd().Pause(); err != nil {
		return Backup{}, err
	}
	return Backup{dir}, errors.Join(a.copyData(a.lab.path("etcd"), dir), a.etcd().Resume())
}

// Restore puts the cluster back to a backup, revision and all, as Kubernetes' manual says to:
// with the API server stopped, and started afterwards. Herald's programs keep running.
func (a *APIServer) Restore(b Backup) error {
	a.Kill()
	if err := a.RestoreEtcd(b); err != nil {
		return err
	}
	return a.Start()
}

// RestoreEtcd is Restore without a restart of the API server, whose caches then keep the lost state.
func (a *APIServer) RestoreEtcd(b Backup) error {
	etcd, data := a.etcd(), a.lab.path("etcd")
	etcd.Kill()
	if err := errors.Join(os.RemoveAll(data), a.copyData(b.dir, data)); err != nil {
		return err
	}
	if err := etcd.Start(); err != nil {
		return err
	}
	return etcd.await(func() error {
		_, err := a.lab.Control.Get(etcdURL + "/health")
		return err
	})
}

// copyData leaves holes for the zeros that make up most of etcd's log files.
func (a *APIServer) copyData(from, to string) error {
	_, err := a.lab.Control.Run("cp", "--archive", "--sparse=always", "--no-target-directory", from, to)
	return err
}
