# Times the plugin at each boundary, in f64, beside the built-in `matrix` where this Nu has it.
# Run it with the plugin added: nu bench/nushell.nu --device cpu. --only is a pattern for the cases' names.
use std assert

const WARM_UPS = 2
const ROUNDS = 10

# The median, in milliseconds. What `work` gives goes to `check`, outside the timing.
def measure [work: closure, check: closure] {
  0..<($WARM_UPS + $ROUNDS) | each {
    let start = date now
    let result = do $work
    let took = (date now) - $start
    do $check $result
    $took / 1ms
  } | skip $WARM_UPS | math median | math round --precision 3
}

def near [expected] {
  let distance = $in | frit subtract $expected | frit abs | frit op max | frit into-nu
  assert ($distance < 1e-9) $"the result is off by ($distance)"
}

# A Nu without `matrix` could not parse this, so another process runs it.
def built-in [lists: string, source: string] {
  if (which "matrix multiply" | is-empty) or $source == "" { return null }
  let timing = $"0..<($WARM_UPS + $ROUNDS) | each { timeit { ($source) } } | skip ($WARM_UPS) | math median"
  ^$nu.current-exe -c $"let lists = open '($lists)'; let r = $lists | into matrix; \(($timing)\) / 1ms" | into float
}

def at-size [n: int, folder: string, only: string] {
  # The reflection I - 2J/n is its own inverse, so every product is known and stays bounded.
  let one = frit identity $n
  let r = $one - 2 / $n
  let lists = $r | frit into-nu
  let files = [a.npy b.npy out.npy lists.json] | each {|name| $folder | path join $name }
  $r | frit to-npy $files.0 --force
  $r | frit to-npy $files.1 --force
  $lists | save $files.3 --force
  let is_one = {|result| $result | near $one }
  let product = "$r | matrix multiply $r"

  let chains = [1 2 4 8 16] | each {|count|
    [$"a chain of ($count)" { 1..$count | reduce --fold $r {|_, x| $x | frit multiply $r } }
     {|result| $result | near (if $count mod 2 == 1 { $one } else { $r }) }
     $"1..($count) | reduce --fold $r {|_, x| $x | matrix multiply $r }"]
  }
  [
    ["a call on a handle" { $r | frit transpose } {|result| $result | near $r } "$r | matrix transpose"]
    ["product, compute only" { $r | frit multiply $r } $is_one $product]
    ["product, with readback" { $r | frit multiply $r | frit into-nu } $is_one $"($product) | matrix into-nu"]
    ["product, from lists to lists" { $lists | frit from-nu | frit multiply ($lists | frit from-nu) | frit into-nu } $is_one
     "$lists | into matrix | matrix multiply ($lists | into matrix) | matrix into-nu"]
    ...$chains
    ["four elementwise steps" { ($r + $r - $r * 0.5) / 1.5 } {|result| $result | near $r } "($r + $r - $r * 0.5) / 1.5"]
    ["sum of all" { $r | frit sum } {|result| $result | near (-1 * $n) } "$r | matrix sum"]
    ["sum of columns" { $r | frit sum --axis 0 } {|result| $result | near (-1) } "$r | matrix sum --axis 0"]
    ["two NPY files in, and their product" { frit from-npy $files.0 | frit multiply (frit from-npy $files.1) } $is_one ""]
    ["NPY out" { $r | frit to-npy $files.2 --force } {|_| frit from-npy $files.2 | near $r } ""]
  ] | where {|case| $case.0 =~ $only } | each {|case| {size: $n, work: $case.0, frit_ms: (measure $case.1 $case.2), matrix_ms: (built-in $files.3 $case.3)} }
}

def main [--device: string = auto, --sizes: string = "64,256,1024", --only: string = "", --json] {
  $env.FRIT_DEVICE = $device
  let folder = mktemp --directory --tmpdir
  let rows = $sizes | split row "," | into int | each {|n| at-size $n $folder $only } | flatten
  rm --recursive $folder
  if $json { $rows | to json } else { $rows | to md }
}
