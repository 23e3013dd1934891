package model

import "testing"

func TestParseMAC(t *testing.T) {
	if mac, err := ParseMAC("02-00-5E-10-00-01"); err != nil || mac.String() != "02:00:5e:10:00:01" {
		t.Errorf("ParseMAC() = %v, %v", mac, err)
	}
	for _, bad := range []string{"", "02:00", "02:00:5e:10:00:00:00:01"} {
		if mac, err := ParseMAC(bad); err == nil {
			t.Errorf("ParseMAC(%q) = %v", bad, mac)
		}
	}
}
