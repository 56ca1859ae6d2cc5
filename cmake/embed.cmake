# cmake -DROOT=<folder> -DFILES=<list> -DOUTPUT=<file> -P embed.cmake
#
# Writes an initialiser {"path", "text"} for each of the files.

set(entries "")
foreach(path ${FILES})
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
