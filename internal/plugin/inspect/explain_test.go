package inspect

import (
	"slices"
	"testing"
)

func TestExplainListsOnlyAdvertisementsThatSelectTheService(t *testing.T) {
	const others = "serviceSelectors: [{matchLabels: {a: b}}]"
	s := cluster(t, lan+layer2+object("L2Advertisement", "other", others)+object("BGPAdvertisement", "other", others)+service("a", ""))
	e, err := s.Explain(s.Services[0])
	if err != nil {
		t.Fatal(err)
	}
	a := e.Addresses[0]
	if !slices.Equal(a.Advertisements, []string{"L2Advertisement/lan"}) || !slices.Equal(a.NotSelectedBy, []string{"L2Advertisement/other", "BGPAdvertisement/other"}) {
		t.Errorf("covered by %q, and left out by %q", a.Advertisements, a.NotSelectedBy)
	}
	if len(a.Nodes) != 1 || a.Nodes[0].Protocol != "layer2" {
		t.Errorf("nodes = %+v, want one line, for layer 2", a.Nodes)
	}
}
