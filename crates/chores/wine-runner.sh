#!/bin/sh
# Cargo starts Windows programs through this script, which runs them under Wine.
set -eu

# $UNDER_WINE lists variables for the Windows program. Each arrives as UNDER_WINE_NAME and is renamed to NAME here.
# Cargo must not see them under their real names, because it cannot read a certificate at a Windows path.
for name in $UNDER_WINE; do
    export "$name=$(printenv "UNDER_WINE_$name")"
    unset "UNDER_WINE_$name"
done

# In Debian's Wine 8, one process in a few thousand fails to start, because its randomly placed heap
# covers an address that Windows reserves. Turn address randomisation off, unless a container forbids that.
if setarch --addr-no-randomize true 2>/dev/null; then
    exec setarch --addr-no-randomize wine "$@"
fi
exec wine "$@"
