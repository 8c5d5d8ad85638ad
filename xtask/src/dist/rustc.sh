#!/bin/sh
# Cargo runs this in place of rustc. It instruments the proxy's crate, or optimises it by a profile.
# Any other crate is built as usual: code that the training never ran would be optimised for size.
set -eu

case "$TOMBOLO_PGO_STAGE: $* " in
  generate:*" --crate-name tombolo_proxy "*)
    exec "$@" -Cprofile-generate
    ;;
  generate:*" --crate-name tombolo "*)
    # This links the profiler's runtime. The program only has to run, so it is linked the quickest way.
    exec "$@" -Cprofile-generate -Copt-level=0 -Ccodegen-units=16 -Clto=thin
    ;;
  use:*" --crate-name tombolo_proxy "*)
    exec "$@" "-Cprofile-use=$TOMBOLO_PGO_PROFILE"
    ;;
esac
exec "$@"
