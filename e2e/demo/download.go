package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
)

func (d *demo) moveUnderDownload() error {
	addrs, err := d.Addresses("web")
	if err != nil {
		return err
	}
	old, err := handback.WaitHeld(d.Lab, addrs, d.Nodes...)
	if err := errors.Join(err, handback.WaitRules(d.Lab, d.Nodes...)); err != nil {
		return err
	}
	heading(fmt.Sprintf("Moving %s off %s in the middle of a download", addrs[0], old))
	url := fmt.Sprintf("http://%s%s", addrs[0], lab.DownloadPath)
	say("%s$ curl -o /dev/null %s", d.Client, url)
	var (
		download errgroup.Group
		result   string
	)
	download.Go(func() (err error) {
		result, err = d.Client.Run("curl", "-sS", "-o", "/dev/null", "-w", "%{size_download} bytes in %{time_total} s", url)
		return err
	})
	if err := errors.Join(lab.Sleep(d.Context(), time.Second), handback.Exclude(old)); err != nil {
		return err
	}
	holder, err := handback.WaitHeld(d.Lab, addrs, d.Except(old)...)
	if err != nil {
		return err
	}
	say("%s was excluded from load balancing, and %s is now at %s (%s)", old, addrs[0], holder.MAC, holder)
	if err := download.Wait(); err != nil {
		return err
	}
	metrics, err := holder.Speaker.Metrics()
	if err != nil {
		return err
	}
	say("The download has finished: %s.", result)
	say("%s handed %.0f of its packets back to %s, which has the connection.", holder, metrics.Sum("herald_datapath_packets_total", "outcome", "handed_back"), old)
	return handback.Include(old)
}
