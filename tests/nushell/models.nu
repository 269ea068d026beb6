use std assert
use checks.nu *

# What Python's frit gave for the same calls.
let expected = $env.EXPECTED | from json
let chat = [[role content]; [user Hello] [assistant Hi] [user Again]]

"Once upon a time" | frit generate model.gguf --raw -n 6 | collect | is $expected.texts.0
"Once upon a time" | frit generate model.gguf --raw | into binary | first 1 | bytes length | is 1
["Once upon a time" Red] | frit generate model.gguf --raw -n 6 | is $expected.texts
$chat | frit generate model.gguf --chat-format chatml --system Brief -n 6 | collect | is $expected.chat
[$chat] | frit generate model.gguf --chat-format chatml --system Brief -n 6 | is [$expected.chat]
[] | frit generate model.gguf | is []
(
  "Red" | frit generate model.gguf --raw -n 12 --answers 2 --seed 5 --temperature 1.5 --top-k 30 --top-p 0.9 --min-p 0.05
    --repetition-penalty 1.3 --presence-penalty 0.5 --frequency-penalty 0.25 --logit-bias {"70": 3} --stop [zz qq]
    --ignore-end-tokens
  | is $expected.sampled
)
let schema = {type: object, properties: {ok: {const: true}}, required: [ok], additionalProperties: false}
"Red" | frit generate model.gguf --raw --schema $schema | from json | is {ok: true}
"Red" | frit generate model.gguf --raw --regex "ab5c" --stop 5 | collect | is ab

[cat "a dog"] | frit embed model.gguf --pooling mean --normalize --dimensions 4 | is $expected.vectors
("cat" | frit embed model.gguf --pooling mean --dimensions 4).shape | is [4]

fails "pipe in the prompt" { frit generate model.gguf }
fails "absent.gguf" { "Hello" | frit generate absent.gguf }
fails "prompt 1 is an int" { [Red 1] | frit generate model.gguf }
fails "a conversation was piped in" { $chat | frit generate model.gguf --raw }
fails "expected a token's id" { "Red" | frit generate model.gguf --logit-bias {red: 1} }
fails "pipe in a text" { frit embed model.gguf }
