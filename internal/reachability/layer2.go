package reachability

import (
	"net/netip"
	"slices"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/election"
)

// Holder is a node that answers for an address on one interface. An address has
// one on each segment.
type Holder struct{ Node, Interface string }

// holding is one speaker's claim to one address.
type holding struct {
	speaker *Speaker
	iface   *iface
	term    int64
}

func (h holding) credible() bool { return h.speaker.Present() && h.speaker.reachable(h.iface) }

// supersedes reports whether h is a later claim than old on the same segment. It may
// be so even if h's speaker has since gone: old was dead before.
func (h holding) supersedes(old holding) bool {
	switch {
	case h.speaker == old.speaker || !h.iface.mayShareSegment(old.iface):
		return false
	case h.credible() && old.speaker.predates(h.speaker.Report):
		return true // h's speaker listened, heard nobody, and may have begun again at term 1
	case h.speaker.predates(old.speaker.Report):
		return false
	default:
		return h.term > old.term && (h.credible() || h.speaker.Written.After(old.speaker.Written))
	}
}

// holdings returns the candidates' claims to an address that are current, and that its clients can reach.
func (s *Speakers) holdings(at clients, candidates []election.Candidate) []holding {
	var all []holding
	for _, c := range candidates {
		speaker := s.byNode[c.Node]
		if speaker == nil {
			continue
		}
		for i := range speaker.interfaces {
			p := &speaker.interfaces[i]
			if term, held := p.term(at.addr); held && allows(c, p) && at.reach(c, p) {
				all = append(all, holding{speaker, p, term})
			}
		}
	}
	var current []holding
	for _, h := range all {
		if h.credible() && !slices.ContainsFunc(all, func(later holding) bool { return later.supersedes(h) }) {
			current = append(current, h)
		}
	}
	at.likeliestFirst(current)
	return current
}

func allows(c election.Candidate, p *iface) bool {
	return len(c.Interfaces) == 0 || slices.Contains(c.Interfaces, p.Name)
}

// layer2 finds who answers for an address, or why no candidate does.
func (s *Speakers) layer2(at clients, candidates []election.Candidate) ([]Holder, Finding) {
	var (
		holders    []Holder
		restarting *Speaker
	)
	for _, h := range s.holdings(at, candidates) {
		if h.speaker.State == StateRunning {
			holders = append(holders, Holder{h.speaker.Node, h.iface.Name})
		} else {
			restarting = h.speaker
		}
	}
	if len(holders) > 0 {
		return holders, answered(holders)
	}

	var nearest Finding
	for _, c := range candidates {
		if nearest = nearer(nearest, s.layer2Obstacle(at, c)); nearest.Reason == Pending {
			break
		}
	}
	if nearest.Reason == Pending && restarting != nil {
		return nil, findingf(SpeakerRestarting, "the speaker on node %s is restarting, and another answers on its behalf", restarting.Node)
	}
	if nearest.Reason != Pending && len(candidates) > 1 {
		nearest.Text = "none of the nodes that may answer can; for one, " + nearest.Text
	}
	return nil, nearest
}

func answered(holders []Holder) Finding {
	places := make([]string, len(holders))
	for i, h := range holders {
		places[i] = "node " + h.Node + " on " + plain(h.Interface)
	}
	return Finding{Announced, "answered by " + list(places)}
}

// layer2Obstacle says what keeps a candidate from answering; Pending if nothing does.
func (s *Speakers) layer2Obstacle(at clients, c election.Candidate) Finding {
	if absent, ok := s.absence(c.Node); ok {
		return absent
	}
	speaker := s.byNode[c.Node]
	if problem := speaker.problemOn("", heraldv1.ProblemDuplicateSpeaker); problem != nil {
		return nodeProblem{c.Node, problem.Message}.finding(problem.Reason)
	}
	var (
		nearest   Finding
		elsewhere []*iface
	)
	for i := range speaker.interfaces {
		switch p := &speaker.interfaces[i]; {
		case !allows(c, p):
		case !at.reach(c, p):
			elsewhere = append(elsewhere, p)
		case nearest.Reason != Pending:
			nearest = nearer(nearest, speaker.interfaceObstacle(p))
		}
	}
	if nearest.Reason != "" {
		return nearest
	}
	if elsewhere != nil {
		return at.elsewhere(c, elsewhere)
	}
	if len(c.Interfaces) == 0 {
		return findingf(NoInterface, "node %s has no Ethernet interface to answer on; check the speaker's --exclude-interfaces, and that it uses the host's network", c.Node)
	}
	has := make([]string, len(speaker.interfaces))
	for i, p := range speaker.interfaces {
		has[i] = p.Name
	}
	return findingf(NoInterface, "node %s can use none of the interfaces that the L2Advertisement names (%s); it has %s. Correct spec.interfaces",
		c.Node, quoted(c.Interfaces), quoted(has))
}

func (s *Speaker) interfaceObstacle(p *iface) Finding {
	if !p.Carrier {
		return findingf(NoCarrier, "interface %q of node %s has no carrier; check its cable and switch port, and that it is up", p.Name, s.Node)
	}
	for _, reason := range []heraldv1.ProblemReason{heraldv1.ProblemInterfaceFailed, heraldv1.ProblemCutOff} {
		if problem := s.problemOn(p.Name, reason); problem != nil {
			return nodeProblem{s.Node, problem.Message}.finding(reason)
		}
	}
	if slices.Contains(s.Lost, p.Name) {
		return s.lost(p)
	}
	return findingf(Pending, "no speaker has claimed it yet, although node %s could; if this lasts, read that speaker's log, and check that its --lb-class is the controller's", s.Node)
}

func (s *Speaker) lost(p *iface) Finding {
	return findingf(NodeLost, "the other speakers no longer hear node %s on %q; check the node, its speaker and its switch port", s.Node, p.Name)
}

// absence says why a node's speaker is not at work, if it is not.
func (s *Speakers) absence(node string) (Finding, bool) {
	speaker := s.byNode[node]
	switch {
	case speaker == nil || speaker.State == StateNodeGone:
		return findingf(NoSpeaker, "no speaker has reported from node %s; check that the speaker's DaemonSet runs there", node), true
	case speaker.State == StateRunning:
		return Finding{}, false
	case speaker.State == StateNodeNotReady:
		return findingf(NodeNotReady, "node %s is NotReady, so its speaker's report cannot be believed; check the node and its kubelet", node), true
	case speaker.Status.State == heraldv1.SpeakerRunning:
		return findingf(NoSpeaker, "the speaker's pod %q on node %s is not running; describe the pod and read its log", speaker.Status.Pod, node), true
	default:
		return findingf(NoSpeaker, "the speaker on node %s has stopped; check that the speaker's DaemonSet runs there", node), true
	}
}

// warnings lists what may spoil the traffic to an address that is answered, the worst first.
func (s *Speakers) warnings(addr netip.Addr, holders []Holder) []Finding {
	if len(holders) == 0 {
		return nil
	}
	var out []Finding
	kinds := []heraldv1.ProblemReason{forwardingProblem(addr)}
	if addr.Is4() {
		kinds = append(kinds, heraldv1.ProblemIPVSStrictARP, heraldv1.ProblemReversePathFilter)
	}
	kinds = append(kinds, heraldv1.ProblemDuplicateSpeaker, heraldv1.ProblemBeaconKeyMissing, heraldv1.ProblemBeaconsBlocked)
	for _, kind := range kinds {
		seen, ok := s.clusterWide[kind]
		for _, h := range slices.Backward(holders) {
			if problem := s.byNode[h.Node].problemOn(h.Interface, kind); problem != nil {
				seen, ok = nodeProblem{h.Node, problem.Message}, true
			}
		}
		if ok {
			out = append(out, seen.finding(kind))
		}
	}
	if seen, ok := s.conflicts[addr]; ok {
		// IPVS makes the nodes' kernels answer, so it is the cause of a conflict and goes before it.
		cause := slices.IndexFunc(out, func(f Finding) bool { return f.Reason == IPVSWithoutStrictARP })
		out = slices.Insert(out, cause+1, seen.finding(heraldv1.ProblemAddressConflict))
	}
	return out
}

func (w nodeProblem) finding(reason heraldv1.ProblemReason) Finding {
	return findingf(Reason(reason), "node %s reports: %s", w.node, plain(w.message))
}

// candidate says what one candidate does about an address that these nodes hold.
func (s *Speakers) candidate(at clients, c election.Candidate, holders []Holder) Finding {
	var interfaces []string
	for _, h := range holders {
		if h.Node == c.Node {
			interfaces = append(interfaces, plain(h.Interface))
		}
	}
	if len(interfaces) > 0 {
		return Finding{Announced, "answers on " + list(interfaces)}
	}
	obstacle := s.layer2Obstacle(at, c)
	if obstacle.Reason == Pending && len(holders) > 0 {
		return Finding{StandingBy, "stands by"}
	}
	return obstacle
}
