#!/usr/bin/env bash
# Makes a text classification task from WordNet's glosses (Princeton University; Debian's
# wordnet-base): to tell which of 45 lexicographer files a gloss is from. Every tenth row is for
# testing.
#
#   examples/wordnet.sh FOLDER
#   wolfepack train FOLDER/linear.toml --out runs/wordnet
set -euo pipefail
folder=${1:?name a folder for the data}
if [[ ! -f /usr/share/wordnet/data.noun ]]; then
  echo "WordNet is missing; install Debian's wordnet-base" >&2
  exit 1
fi
mkdir -p "$folder"

awk -v folder="$folder" '
  BEGIN { print "file\tgloss" >(folder "/train.tsv"); print "file\tgloss" >(folder "/test.tsv") }
  /^ / { next }  # The licence.
  {
    gloss = substr($0, index($0, "|") + 2)
    gsub(/"/, " ", gloss)
    print $2 "\t" gloss >(folder (row++ % 10 ? "/train.tsv" : "/test.tsv"))
  }' /usr/share/wordnet/data.{noun,verb,adj,adv}

cp "$(dirname "$0")"/wordnet/*.toml "$folder"
