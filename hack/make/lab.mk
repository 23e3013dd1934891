# The lab: scenarios, demo, benchmarks and soak. See docs/development.md.

# RUN picks scenarios by name, and ARGS is passed to the demo, the benchmarks or the soak.
RUN ?=
ARGS ?=

SCENARIO_ENV = "PATH=$(dir $(HELM)):$(PATH)" "HERALD_RELEASES=$(shell hack/setup path releases)"

.PHONY: test-lab
test-lab: build ## Run the lab's scenarios (RUN=regexp picks some)
	@hack/setup lab
	@hack/setup helm
	@hack/setup releases
	cd e2e && CGO_ENABLED=0 go test -trimpath -exec '$(AS_ROOT) $(SCENARIO_ENV)' -v -count=1 -p 1 -parallel 8 -timeout 25m -run '$(RUN)' \
		./lab/... ./bench/... ./soak/... . | ../hack/test-report

.PHONY: demo
demo: build .cache/demo ## Watch Herald serve a Service and survive the death of a node
	@hack/setup demo
	@$(AS_ROOT) .cache/demo $(ARGS)

.PHONY: lab
lab: build .cache/demo ## Start the demo's cluster and leave it up, for kubectl and curl
	@hack/setup demo
	@$(AS_ROOT) .cache/demo -stay $(ARGS)

.PHONY: bench
bench: build .cache/bench ## Measure Herald against its targets (ARGS=-help lists the options)
	@hack/setup bench
	@$(AS_ROOT) .cache/bench $(ARGS)

.PHONY: soak
soak: build .cache/soak ## Check Herald's promises under churn and faults (ARGS='-for 30m -seed 2')
	@hack/setup lab
	@$(AS_ROOT) .cache/soak $(ARGS)

.PHONY: .cache/demo .cache/bench .cache/soak
.cache/demo .cache/bench .cache/soak:
	cd e2e && CGO_ENABLED=0 go build -trimpath -o ../$@ ./$(@F)
