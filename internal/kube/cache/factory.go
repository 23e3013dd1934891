// Package cache keeps the objects that the loops read, cut down to the fields in use.
package cache

import "github.com/herald-lb/herald/internal/kube/client"

// Factory is what the caches of one program share.
type Factory struct {
	client   *client.Client
	history  *history
	errorLog errorLog
}

// NewFactory returns a Factory whose caches read through c.
func NewFactory(c *client.Client) *Factory { return &Factory{client: c, history: newHistory()} }
