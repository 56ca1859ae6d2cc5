# Copies the object INPUT to OUTPUT, making every symbol local but the public API's. Rondo's copies
# of Eigen, FlatBuffers and Highway then cannot meet a program's own, in a static library either.
# Needs NM and OBJCOPY.

set(classes "6Status|5Shape|5Model|6Runner|7Trainer|14TrainerOptions|10FitOptions|11Destination|8Examples")
set(functions "9LoadModel|7FilesOf|10FitAndSave|8RunFiles|13EvaluateFiles|8Quantize|11ConvertFile|12ConvertModel|7Inspect|11InspectFile|9ListGraph|9DrawGraph|8TypeText|9Gradcheck|9Benchmark|9SaveModel|14SaveCheckpoint|17RestoreCheckpoint|14MakeThreadPool")
set(public "^rondo_|^_ZNK?5rondo(${classes}|${functions}|6(Size|Name)OfENS_5DTypeE)")

execute_process(COMMAND ${NM} --portability --extern-only --defined-only ${INPUT}
                OUTPUT_FILE ${OUTPUT}.all COMMAND_ERROR_IS_FATAL ANY)

# Inline functions are weak, not T, and a program compiles its own.
file(STRINGS ${OUTPUT}.all kept REGEX " T ")
list(FILTER kept INCLUDE REGEX "${public}")
list(FILTER kept EXCLUDE REGEX "4Impl")
list(TRANSFORM kept REPLACE " .*" "\n")
file(WRITE ${OUTPUT}.kept ${kept})

# GCC's "unique" symbols can be made local only once they are weak, and by an objcopy before 2.39
# not even then, so they get other names too.
file(STRINGS ${OUTPUT}.all unique REGEX " u ")
list(TRANSFORM unique REPLACE "^([^ ]+) .*" "--redefine-sym=\\1=\\1.rondo")
execute_process(COMMAND ${OBJCOPY} ${unique} --wildcard --weaken-symbol=*.rondo ${INPUT}
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${OBJCOPY} --keep-global-symbols=${OUTPUT}.kept ${INPUT} ${OUTPUT}
                COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE ${INPUT} ${OUTPUT}.all ${OUTPUT}.kept)
