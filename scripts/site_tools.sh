#!/usr/bin/env bash
# Fetch what the site's build needs into .tools/: Quarto, unless one is on PATH, and KaTeX.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p .tools/bin

need() { command -v "$1" >/dev/null || { echo "$2" >&2; exit 1; }; }

quarto=$(command -v quarto || true)
if [[ -z $quarto || $quarto -ef .tools/bin/quarto ]]; then
    need micromamba "The site needs Quarto 1.9 or newer. Install it from quarto.org, or install micromamba and run this again."
    [[ -x .tools/quarto/bin/quarto ]] || micromamba create --quiet --yes --prefix "$PWD/.tools/quarto" -c conda-forge quarto=1.9
    # conda-forge's Quarto finds Pandoc and Deno only inside its environment.
    printf '#!/usr/bin/env bash\nexec micromamba run --prefix %q quarto "$@"\n' "$PWD/.tools/quarto" >.tools/bin/quarto
    chmod +x .tools/bin/quarto
fi

if [[ ! -d .tools/katex ]]; then
    need npm "The site serves its own copy of KaTeX, which comes from npm. Install Node.js and run this again."
    work=$(mktemp -d .tools/katex.XXXXXX)
    trap 'rm -rf "$work"' EXIT
    tar -xzf "$work/$(npm pack --silent --pack-destination "$work" katex@0.16.22)" -C "$work"
    mkdir -p "$work/katex/fonts"
    cp "$work"/package/{LICENSE,dist/katex.min.js,dist/katex.min.css} "$work/katex"
    cp "$work"/package/dist/fonts/*.woff2 "$work/katex/fonts"
    mv "$work/katex" .tools/katex
fi
