use checks.nu *

[[[1 2.5]] [[3 4]]] | frit from-nu | is [[[1.0 2.5]] [[3.0 4.0]]]
3 | frit from-nu | is 3.0
([] | frit from-nu).shape | is [0]
([[] []] | frit from-nu).shape | is [2 0]
[true false] | frit from-nu | is [true false]
1..6 | frit from-nu --shape [2 -1] --dtype i32 | is [[1 2 3] [4 5 6]]
9..7..<1 | frit from-nu | is [9.0 7.0 5.0 3.0]
0.0..0.5..1.0 | frit from-nu | is [0.0 0.5 1.0]
1700000000000000003..1700000000000000001 | frit from-nu --dtype i64 | get size | is 3
0.0..0.1..0.3 | frit from-nu | is (0.0..0.1..0.3 | each {|x| $x })
1..300 | each {|i| [$i 1] } | frit from-nu | frit sum --axis 0 | is [45150.0 300.0]
[9007199254740993] | frit from-nu --dtype i64 | is [9007199254740993]
[1.5 -2.5] | frit from-nu | frit cast i8 | frit to-device cpu | is [1 -2]

let special = [NaN inf -inf (0.0 * -1) 5e-324] | frit from-nu | frit into-nu
$special | first 4 | into string | is ["NaN" "inf" "-inf" "-0"]
$special.4 | into string | is (5e-324 | into string)

[{a: 1, b: 2.5} {b: 4, a: 3}] | frit from-nu | is [[1.0 2.5] [3.0 4.0]]
"\u{feff}x,é y\r\n1,2.5\r\n,4\r\n" | save "my dåta.csv"
open "my dåta.csv" | frit from-nu --missing 0 | frit into-nu --columns [x y] | is [[x y]; [1.0 2.5] [0.0 4.0]]
fails "row 1, column 'x' is empty" { open "my dåta.csv" | frit from-nu }
"a,ok\n1,true\nNA,FALSE\n?,\n" | save gaps.csv
open gaps.csv | frit from-nu --missing [NA ?] --fill -1 | is [[1.0 1.0] [-1.0 0.0] [-1.0 -1.0]]
open gaps.csv | first 2 | frit from-nu --missing NA | frit isnan | is [[false false] [true false]]
open gaps.csv | first 2 | get ok | frit from-nu | is [true false]
fails "row 2, column 'a' is the text '?'" { open gaps.csv | frit from-nu --missing NA }
fails "both give a number" { [1] | frit from-nu --missing 0 --fill 1 }
fails "row 1 has 1 values, expected 2" { [[1 2] [3]] | frit from-nu }
fails "row 1, column 0 is the text 'x'" { [[1 2] [x 4]] | frit from-nu --missing 0 }
fails "row 1 lacks column 'b'" { [{a: 1, b: 2} {a: 3}] | frit from-nu }
fails "row 1 has a column 'c'" { [{a: 1} {a: 3, c: 2}] | frit from-nu }
fails "row 1 is a list" { [1 [2]] | frit from-nu }
fails "row 1 is a number" { [[1] 2] | frit from-nu }
fails "column 'a' is a record" { [{a: {x: 1}}] | frit from-nu }
fails "boom" { 1..3 | each {|i| if $i == 2 { error make {msg: boom} } else { $i } } | frit from-nu }
fails "which u8 cannot hold" { [300] | frit from-nu --dtype u8 }
fails "without an end" { 1.. | frit from-nu }
fails "nothing was piped in" { frit from-nu }
fails "unknown device" { [1] | frit from-nu --device gpu }

let large = frit zeros 1 1 --dtype u8 | frit pad --pad-width [0 2999]
fails "frit to-npy" { $large | frit into-nu }
fails "limit of 3 values" { frit identity 2 | frit into-nu --limit 3 }
$large | to json | from json | get summary | str contains "frit into-nu" | is true
frit identity 2 | to json | from json | is [[1.0 0.0] [0.0 1.0]]

let a = [[1 2] [3 4]] | frit from-nu --dtype f32
mkdir "sous dossier é"
cd "sous dossier é"
$a | frit to-npy a.npy
(frit from-npy a.npy) == $a | is true
frit from-npy "../sous dossier é/a.npy" --shared | frit scale 2 | is [[2.0 4.0] [6.0 8.0]]
open a.npy | frit from-npy | is [[1.0 2.0] [3.0 4.0]]
fails "--force" { $a * 2 | frit to-npy a.npy }
$a * 2 | frit to-npy a.npy --force
frit from-npy a.npy | frit sum | is 20.0
fails "No such file" { frit from-npy absent.npy }
fails "use `frit load`" { frit from-npy ../model.gguf }
if (version).minor >= 108 {
  $a | save b.npy
  fails "exists" { $a * 2 | save b.npy }
  frit from-npy b.npy | is [[1.0 2.0] [3.0 4.0]]
}
(frit load ../model.gguf | get "token_embd.weight").ndim | is 2
