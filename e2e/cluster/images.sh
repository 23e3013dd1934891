#!/usr/bin/env bash
# Usage: images.sh WORK
# Builds the cluster's images into WORK/*.tar with no network: Herald's with `make images`,
# on a builder made of this machine's Go. Runs as PID 1, with mounts of its own.
set -euo pipefail
work=$1
cd "$(dirname "$0")/../.."

mkdir -p "$work"/{lib,tmp,upper,overlay,base/{bin,tmp,goroot,gomod,gocache}}
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mount --bind "$work/lib" /var/lib
# The user's build cache saves minutes, and must not be left with files of root's.
mount -t overlay overlay -o "lowerdir=$GOCACHE,upperdir=$work/upper,workdir=$work/overlay" "$GOCACHE"
printf '[network]\nnetwork_config_dir = "%s"\n' "$work/tmp" >"$work/containers.conf"
export CONTAINERS_CONF=$work/containers.conf TMPDIR=$work/tmp STORAGE_DRIVER=overlay BUILDAH_ISOLATION=chroot

# image NAME FOLDER CONFIG... makes an image of a folder.
image() {
	local container
	container=$(buildah from scratch)
	buildah copy --quiet "$container" "$2" /
	buildah config "${@:3}" "$container"
	buildah commit --quiet --rm "$container" "$1"
}

for program in sh setcap; do
	path=$(command -v $program)
	cp -L "$path" "$work/base/bin/$program"
	ldd "$path" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$work/base"
done
chmod 1777 "$work/base/tmp"
image localhost/builder "$work/base" --env PATH=/goroot/bin:/bin --env HOME=/root --env GOROOT=/goroot \
	--env GOTOOLCHAIN=local --env GOPROXY=off --env GOMODCACHE=/gomod --env GOCACHE=/gocache

make images ENGINE=buildah REGISTRY=localhost ARCHS="$(go env GOHOSTARCH)" VERSION="$HERALD_VERSION" \
	BUILD_FLAGS="--pull-never --build-arg GO_IMAGE=localhost/builder -v $GOROOT:/goroot:ro -v $GOMODCACHE:/gomod:ro -v $GOCACHE:/gocache"

(cd e2e && CGO_ENABLED=0 GOPROXY=off go build -buildvcs=false -trimpath -ldflags='-s -w' -o "$work/web/web" ./cluster/web)
image localhost/web:1 "$work/web" --entrypoint '["/web"]'
image localhost/pause:1 "$work/web" --entrypoint '["/web", "pause"]'

tag=$(sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
for name in web:1 pause:1 "herald-controller:$tag" "herald-speaker:$tag"; do
	buildah push --quiet "localhost/$name" "docker-archive:$work/${name%:*}.tar:localhost/$name"
done
