# shellcheck shell=bash
# Reads and checks the settings of a release. It is sourced at the root of the checkout.

fail() {
  echo "release: $1" >&2
  exit 1
}

# shellcheck disable=SC2034 # The scripts that source this file use it.
version=$(sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)

registry=${REGISTRY:-}
registry=${registry#oci://}
registry=${registry%/}
[[ -n $registry ]] || fail "set REGISTRY to the place to publish in, such as registry.example.com/acme."
# Each tool would take a first part that looks like no host for a name on Docker Hub.
[[ $registry =~ ^(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|[a-z0-9.-]+:[0-9]+)(/[a-z0-9][a-z0-9._-]*)*$ ]] ||
  fail "REGISTRY is '$REGISTRY'. Write it like registry.example.com/acme: in lower case, with no scheme and no tag."

case ${SIGNING_KEY:-} in
'') fail "set SIGNING_KEY to a key of cosign's, or to 'keyless' to sign in Sigstore's public log." ;;
keyless | *://*) ;;
*) [[ -r $SIGNING_KEY ]] || fail "cannot read the SIGNING_KEY $SIGNING_KEY." ;;
esac

[[ ${PLAIN_HTTP:-false} =~ ^(true|false)$ ]] || fail "PLAIN_HTTP is '$PLAIN_HTTP', and must be true or false."
command -v buildah >/dev/null || fail "buildah is missing. Install it (on Debian: apt-get install buildah)."
