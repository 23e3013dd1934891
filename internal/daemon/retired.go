package daemon

import (
	"go.uber.org/zap"
)

// retired is a flag or variable of MetalLB's that has no job in Herald.
type retired struct {
	program  Program // empty for both
	flag     string
	variable string
	isSwitch bool
	why      string
}

const (
	noWebhook    = "Herald has no webhook"
	noMemberlist = "speakers watch each other by beacons, not memberlist"
	noFRR        = "BGP and BFD run in the speaker itself, without FRR"
)

var retiredFlags = []retired{
	{variable: "METALLB_BGP_TYPE", why: noFRR},
	{program: Controller, flag: "webhook-mode", why: noWebhook},
	{program: Controller, flag: "webhook-secret", why: noWebhook},
	{program: Controller, flag: "webhook-http2", isSwitch: true, why: noWebhook},
	{program: Controller, flag: "disable-cert-rotation", isSwitch: true, why: noWebhook},
	{program: Controller, flag: "cert-dir", why: noWebhook},
	{program: Controller, flag: "cert-service-name", why: noWebhook},
	{program: Controller, flag: "ml-secret-name", variable: "METALLB_ML_SECRET_NAME", why: noMemberlist},
	{program: Controller, flag: "deployment", variable: "METALLB_DEPLOYMENT", why: noMemberlist},
	{program: Speaker, flag: "host", variable: "METALLB_HOST", why: "MetalLB ignores it too"},
	{program: Speaker, flag: "ml-bindaddr", variable: "METALLB_ML_BIND_ADDR", why: noMemberlist},
	{program: Speaker, flag: "ml-bindport", variable: "METALLB_ML_BIND_PORT", why: noMemberlist},
	{program: Speaker, flag: "ml-labels", variable: "METALLB_ML_LABELS", why: noMemberlist},
	{program: Speaker, flag: "ml-secret-key-path", variable: "METALLB_ML_SECRET_KEY_PATH", why: noMemberlist},
	{program: Speaker, flag: "ml-wan-config", isSwitch: true, why: noMemberlist},
	{program: Speaker, flag: "bgp-debounce-timeout", variable: "METALLB_BGP_DEBOUNCE_TIMEOUT", why: noFRR},
	{program: Speaker, flag: "frrk8s-namespace", variable: "FRRK8S_NAMESPACE", why: noFRR},
	{program: Speaker, flag: "frrk8s-secret-passthrough", isSwitch: true, why: noFRR},
}

func (c *Command) acceptRetired() {
	for _, r := range retiredFlags {
		if r.program == c.program {
			c.Flags.String(r.flag, "", r.why)
			f := c.Flags.Lookup(r.flag)
			f.Hidden = true
			if r.isSwitch {
				f.NoOptDefVal = "true"
			}
		}
	}
}

func (c *Command) retiredHelp() (lines string) {
	for _, r := range retiredFlags {
		if r.program == c.program {
			lines += "      --" + r.flag + "\n"
		}
	}
	return lines
}

func (c *Command) logRetired(log *zap.Logger, getenv func(string) string) {
	const message = "this MetalLB setting is not needed and has no effect"
	for _, r := range retiredFlags {
		switch {
		case r.program != "" && r.program != c.program:
		case c.Flags.Changed(r.flag):
			log.Info(message, zap.String("flag", "--"+r.flag), zap.String("why", r.why))
		case r.variable != "" && getenv(r.variable) != "":
			log.Info(message, zap.String("variable", r.variable), zap.String("why", r.why))
		}
	}
}
