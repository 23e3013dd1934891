package placement

// Barred reports whether a Node exists and is excluded or unavailable.
func (p *Placer) Barred(node string) bool {
	n, exists := p.node(node)
	return exists && n.standing != Placed
}
