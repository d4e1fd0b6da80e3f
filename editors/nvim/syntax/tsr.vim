" Highlighting for tensorc's .tsr files. The server's semantic tokens refine it.
if exists('b:current_syntax')
  finish
endif

syntax keyword tsrDeclaration const let var
syntax keyword tsrDeclaration kernel fn nextgroup=tsrFunctionName skipwhite
syntax keyword tsrModifier mut atomic
syntax keyword tsrConditional if else
syntax keyword tsrRepeat grid for in
syntax keyword tsrKeyword as return
syntax keyword tsrType Tensor Scale Window Planar
syntax keyword tsrFormat f64 f32 f16 bf16 i8 i16 i32 i64 u8 u16 u32 u64 bool
syntax keyword tsrFormat f8e4m3 f8e5m2 f6e3m2 f6e2m3 f4e2m1 i4 u4 i2 u2
syntax keyword tsrFormat i6 u6 i5 u5 i3 u3 u1 f8e4m3fnuz f8e5m2fnuz f8e8m0
syntax keyword tsrBoolean true false
syntax keyword tsrNumber inf nan

syntax match tsrOperator '[-+*/%@&|^~!=]\|\.\.\|->'
syntax match tsrCall '\<\h\w*\ze('
syntax match tsrFunctionName '\h\w*' contained
syntax match tsrLabel '\<\%(delivery\|leaf\|until\|promote\|store\|warps\|order\|persistent\)\ze\s*:'
syntax match tsrLabel '\<\%(cluster\|stages\|global\|shared\|block\|layout\|zero\|recipe\)\ze\s*:'
syntax match tsrLabel '\<\%(mix\|over\|from\|to\|into\)\ze\s*:'
syntax match tsrField '\.\zs\%(T\|bytes\|values\|scales\|zeros\|tensor_scale\|start\|end\)\>'
syntax match tsrNumber '\<\d[0-9_]*\%(\.\.\@![0-9_]*\)\=\%([eE][-+]\=\d\+\)\='
syntax match tsrNumber '\<0x[0-9a-fA-F_]\+'

" These words are keywords only where a name could not be.
syntax match tsrDeclaration '^\s*\zs\%(type\|format\|target\)\ze\s\+\h'
syntax match tsrImport '^\s*\zsimport\ze\s\+["a-z]'
syntax match tsrKeyword '\<merge\ze\s\+\h\w*\s*{'
syntax match tsrRepeat '\<while\>\ze[^;{}]*{'
syntax match tsrKeyword '\<break\ze\s*;'
syntax match tsrKeyword '\<with\ze\s*('
syntax match tsrKeyword '\<\%(by\|where\)\ze\s\+[0-9A-Za-z_(]'

syntax match tsrEscape '\\[nt"\\]' contained
syntax region tsrString start='"' skip='\\.' end='"\|$' contains=tsrEscape
syntax keyword tsrTodo TODO FIXME contained
syntax match tsrComment '//.*' contains=tsrTodo,@Spell
syntax match tsrDocComment '///.*' contains=tsrTodo,@Spell
syntax region tsrComment start='/\*' end='\*/' contains=tsrTodo,@Spell
syntax sync ccomment tsrComment

highlight default link tsrDeclaration Keyword
highlight default link tsrModifier StorageClass
highlight default link tsrConditional Conditional
highlight default link tsrRepeat Repeat
highlight default link tsrKeyword Keyword
highlight default link tsrImport Include
highlight default link tsrType Type
highlight default link tsrFormat Type
highlight default link tsrBoolean Boolean
highlight default link tsrNumber Number
highlight default link tsrOperator Operator
highlight default link tsrCall Function
highlight default link tsrFunctionName Function
highlight default link tsrLabel Identifier
highlight default link tsrField Special
highlight default link tsrEscape SpecialChar
highlight default link tsrString String
highlight default link tsrTodo Todo
highlight default link tsrComment Comment
highlight default link tsrDocComment SpecialComment

let b:current_syntax = 'tsr'
