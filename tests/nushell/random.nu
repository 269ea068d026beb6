use std assert
use checks.nu *

def draws [] {
  let logits = frit zeros 16 64 --dtype f32
  [(frit uniform --shape 8) (frit normal --shape 8) (frit randn --shape 8) ($logits | frit sample)] | each { frit into-nu }
}

(draws) ++ (draws) | uniq | length | is 8
frit randn --shape 8 --seed 0 | is (frit randn --shape 8 --seed 0 | frit into-nu)

frit seed 7
let first = draws
frit seed 8
assert not equal (draws) $first

# The plugin is set to stop after 100 ms of idleness, which would lose the seed.
frit seed 7
sleep 500ms
draws | is $first
