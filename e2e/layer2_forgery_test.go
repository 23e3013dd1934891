package e2e

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mdlayher/packet"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/layer2/beacon"
)

// beaconRecorder records the speakers' beacons at the observer, and plays frames from there.
type beaconRecorder struct {
	conn   *packet.Conn
	frames [][]byte
}

// record keeps the beacons that a node sends while during runs.
func (b *beaconRecorder) record(t *testing.T, n *lab.Node, during func()) {
	t.Helper()
	var reader sync.WaitGroup
	reader.Go(func() {
		frame := make([]byte, 1514)
		for size, _, err := b.conn.ReadFrom(frame); err == nil; size, _, err = b.conn.ReadFrom(frame) {
			if slices.Equal(frame[6:12], n.MAC) {
				b.frames = append(b.frames, slices.Clone(frame[:size]))
			}
		}
	})
	during()
	labtest.Must(t, b.conn.SetReadDeadline(time.Now()))
	reader.Wait()
	if len(b.frames) == 0 {
		t.Fatalf("heard no beacon from %s", n)
	}
}

func (b *beaconRecorder) play(frames ...[]byte) error {
	for _, frame := range frames {
		if _, err := b.conn.WriteTo(frame, &packet.Addr{HardwareAddr: frame[:6]}); err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

// altered returns copies of a frame with each byte of the payload changed in turn, and cut short there.
func altered(frame []byte) (frames [][]byte) {
	for i := 14; i < len(frame); i++ {
		changed := slices.Clone(frame)
		changed[i]++
		frames = append(frames, changed, frame[:i+1])
	}
	return frames
}

func TestLayer2IgnoresForgedAndReplayedBeacons(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	holder, other := l.Nodes[0], l.Nodes[1]
	recorder := &beaconRecorder{}
	labtest.Must(t, l.Observer.Do(func() error {
		ifi, err := net.InterfaceByName(l.Observer.Interface)
		if err == nil {
			recorder.conn, err = packet.Listen(ifi, packet.Raw, beacon.EtherType, nil)
		}
		return err
	}))
	defer recorder.conn.Close()
	// The frames bear the holder's MAC, and what a switch makes of that is not under test.
	labtest.Must(t, l.Switch.IP("link set "+l.Observer.SwitchPort+" type bridge_slave learning off"))

	var owners l2Owners
	recorder.record(t, holder, func() {
		owners = l.spread(t)
		labtest.Must(t, holder.Speaker.Restart()) // so that a goodbye is recorded
		l.waitCalm(t)
	})

	t.Log("old and altered beacons move nothing")
	tap := l.tap(t, l.Observer.Port)
	refused := func(reason beacon.Refusal) float64 {
		return labtest.Get(other.Speaker.Metrics())(t).Sum("herald_layer2_beacons_dropped_total", "reason", string(reason))
	}
	replayed, forged := refused(beacon.ErrReplayed), refused(beacon.ErrSignature)
	labtest.Must(t, recorder.play(recorder.frames...), recorder.play(altered(recorder.frames[len(recorder.frames)-1])...))
	l.waitCalm(t)
	tap.unmoved(t, owners)
	if refused(beacon.ErrReplayed) == replayed || refused(beacon.ErrSignature) == forged {
		t.Error("replayed and forged beacons were not both counted")
	}

	t.Log("they do not keep a dead node alive, nor bring it back for a speaker that has restarted")
	ctx, stop := context.WithCancel(t.Context())
	played := make(chan error, 1)
	go func() {
		played <- lab.Consistently(ctx, 5*lab.Patience, func() error { return recorder.play(recorder.frames...) })
	}()
	defer stop()
	owners = l.failOver(t, owners, holder, (*lab.Node).Kill, other)
	tap = l.tap(t, l.Observer.Port)
	labtest.Must(t, other.Speaker.Restart())
	time.Sleep(2 * l2Failover)
	tap.unmoved(t, owners)
	stop()
	if err := <-played; !errors.Is(err, context.Canceled) {
		t.Errorf("the replay ended early: %v", err)
	}
	labtest.Must(t, holder.Revive())
	l.waitCalm(t)
}
