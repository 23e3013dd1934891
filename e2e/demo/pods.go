package main

import (
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
)

// pods stands in for kubelets and the EndpointSlice controller: every Service that has a
// selector gets the lab's pods as its endpoints.
type pods struct {
	lab *lab.Lab

	mu    sync.Mutex // covers what follows
	nodes []*lab.Node
	done  map[types.UID]string // what the endpoints were made from
}

func (p *pods) run() {
	for lab.Sleep(p.lab.Context(), 250*time.Millisecond) == nil {
		_ = p.sync() // The next turn tries again.
	}
}

// runOn leaves pods on these nodes only.
func (p *pods) runOn(nodes []*lab.Node) error {
	p.mu.Lock()
	p.nodes = nodes
	p.mu.Unlock()
	return p.sync()
}

func (p *pods) sync() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	services, err := p.lab.Core.Services("").List(p.lab.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	done := map[types.UID]string{}
	for _, s := range services.Items {
		want := fmt.Sprint(s.Spec.IPFamilies, s.Spec.Ports, p.nodes)
		if len(s.Spec.Selector) > 0 && p.done[s.UID] != want {
			if failed := p.lab.SetEndpoints(s.Namespace+"/"+s.Name, lab.On(p.nodes...)...); failed != nil {
				err = errors.Join(err, failed)
				continue
			}
		}
		done[s.UID] = want
	}
	p.done = done
	return err
}
