# hack/tools is a module of its own, which keeps the generator out of the product's go.mod.
CONTROLLER_GEN := go tool -modfile=hack/tools/go.mod controller-gen

generate: generate-api

.PHONY: generate-api
generate-api: ## Write the deep copies and manifests/crds from the types in internal/api
	$(CONTROLLER_GEN) object crd paths=./internal/api/... output:crd:dir=manifests/crds
