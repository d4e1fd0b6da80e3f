autocmd BufNewFile,BufRead *.tsr setfiletype tsr
