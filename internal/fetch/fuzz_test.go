package fetch

import "testing"

func FuzzNewAddressPolicy(f *testing.F) {
	for _, entry := range []string{"[::1]", "10.0.0.0/8", "https://wiki.example.com:8443/x", "*"} {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		if policy, err := newAddressPolicy([]string{entry}); (len(policy.hosts)+len(policy.ranges) == 1) != (err == nil) {
			t.Errorf("%q gives %+v, %v", entry, policy, err)
		}
	})
}
