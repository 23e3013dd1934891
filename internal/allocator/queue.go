package allocator

import (
	"container/heap"
	"net/netip"
)

// queue holds Services in the order in which they are served: those in the midst of an exchange,
// those that pin every family, those that pin one, then the rest, and the oldest first within each. The
// order does not depend on arrival, so a new leader serves waiters as the last would have.
type queue struct {
	entries []*entry
	index   map[*entry]int
}

func servedBefore(a, b *entry) bool {
	if a.queueRank != b.queueRank {
		return a.queueRank < b.queueRank
	}
	return compareAge(a.Service, b.Service) < 0
}

func (q *queue) add(e *entry) {
	if _, ok := q.index[e]; ok {
		return
	}
	if q.index == nil {
		q.index = map[*entry]int{}
	}
	heap.Push(q, e)
}

func (q *queue) remove(e *entry) {
	if i, ok := q.index[e]; ok {
		heap.Remove(q, i)
		if len(q.entries) == 0 && cap(q.entries) > 64 {
			*q = queue{} // gives back the memory of a burst
		}
	}
}

// first returns nil if the queue is nil or empty.
func (q *queue) first() *entry {
	if q == nil || len(q.entries) == 0 {
		return nil
	}
	return q.entries[0]
}

// all returns the entries of a queue that may be nil, in no order.
func (q *queue) all() []*entry {
	if q == nil {
		return nil
	}
	return q.entries
}

func (q *queue) Len() int           { return len(q.entries) }
func (q *queue) Less(i, j int) bool { return servedBefore(q.entries[i], q.entries[j]) }

func (q *queue) Swap(i, j int) {
	q.entries[i], q.entries[j] = q.entries[j], q.entries[i]
	q.index[q.entries[i]], q.index[q.entries[j]] = i, j
}

func (q *queue) Push(item any) {
	e, _ := item.(*entry)
	q.index[e] = len(q.entries)
	q.entries = append(q.entries, e)
}

func (q *queue) Pop() any {
	last := len(q.entries) - 1
	e := q.entries[last]
	q.entries[last] = nil
	q.entries = q.entries[:last]
	delete(q.index, e)
	return e
}

// trigger names a change that could give a waiting Service what it lacks. At most
// one of its fields is set; the zero trigger is any change to the pools.
type trigger struct {
	addr netip.Addr // the claims on this address changed
	key  string     // there may be room on an address that is shared under this key
	// vacancy wakes waiters one at a time, and only while the range set has a free address.
	vacancy *rangeSet
	// release wakes all at once. It is for the few who would turn some addresses down.
	release *rangeSet
}

// queues has no empty queue.
type queues[K comparable] map[K]*queue

func (m queues[K]) add(key K, e *entry) {
	if m[key] == nil {
		m[key] = &queue{}
	}
	m[key].add(e)
}

func (m queues[K]) remove(key K, e *entry) {
	if q := m[key]; q != nil {
		if q.remove(e); q.Len() == 0 {
			delete(m, key)
		}
	}
}

// workQueue knows which Services to decide on again, now or after some change.
type workQueue struct {
	dirty   queue
	waiting queues[trigger]
	vacant  map[*rangeSet]struct{} // those that may have both a free address and a waiter
}

func (w *workQueue) enqueue(entries ...*entry) {
	for _, e := range entries {
		if e != nil && e.served && !e.deleted {
			w.dirty.add(e)
		}
	}
}

func (w *workQueue) wait(e *entry, t trigger) {
	w.waiting.add(t, e)
	e.waits = append(e.waits, t)
}

func (w *workQueue) wake(t trigger) { w.enqueue(w.waiting[t].all()...) }

// offer tells those who wait for a range set that it may have a free address.
func (w *workQueue) offer(s *rangeSet) {
	w.vacant[s] = struct{}{}
	w.wake(trigger{release: s})
}

// dequeue takes a Service out of every queue.
func (w *workQueue) dequeue(e *entry) {
	w.dirty.remove(e)
	for _, t := range e.waits {
		w.waiting.remove(t, e)
	}
	e.waits = nil
}

// next returns the Service to decide on now, or nil.
func (a *Allocator) next() *entry {
	best := a.dirty.first()
	for s := range a.vacant {
		waiter := a.waiting[trigger{vacancy: s}].first()
		if waiter == nil || !a.hasFree(s) {
			delete(a.vacant, s)
		} else if best == nil || servedBefore(waiter, best) {
			best = waiter
		}
	}
	return best
}
