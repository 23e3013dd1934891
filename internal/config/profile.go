package config

import (
	"time"

	"k8s.io/utils/ptr"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/bgp/route"
)

func (b *builder) buildProfiles(objs []*v1beta1.BFDProfile) {
	b.profiles = map[string]*route.BFDProfile{}
	for _, obj := range byName(objs) {
		r, spec := b.begin(KindBFDProfile, obj), &obj.Spec
		optional := func(field string, n *int64, low, high int64) int64 {
			if n == nil {
				return 0
			}
			return r.inRange(field, *n, low, high)
		}
		interval := func(field string, ms *int64) time.Duration {
			return time.Duration(optional(field, ms, 10, 60000)) * time.Millisecond
		}
		p := &route.BFDProfile{
			ReceiveInterval:  interval("spec.receiveInterval", spec.ReceiveInterval),
			TransmitInterval: interval("spec.transmitInterval", spec.TransmitInterval),
			DetectMultiplier: uint8(optional("spec.detectMultiplier", spec.DetectMultiplier, 2, 255)),
			MinimumTTL:       uint8(optional("spec.minimumTtl", spec.MinimumTTL, 1, 254)),
			Passive:          ptr.Deref(spec.PassiveMode, false),
			Echo:             ptr.Deref(spec.EchoMode, false),
		}
		interval("spec.echoInterval", spec.EchoInterval)
		if p.Echo {
			r.warnf("spec.echoMode", "sessions run without echo, so the receive and transmit intervals alone decide how soon a failure is seen")
		}
		if !r.failed {
			b.profiles[obj.Name] = p
		} else if old := b.previous.profiles[obj.Name]; old != nil {
			b.profiles[obj.Name], r.effect = old, KeptLastGood
		}
	}
}
