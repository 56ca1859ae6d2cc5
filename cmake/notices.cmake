# The notices of what is compiled in (docs/third-party.md), from the packages that it was built with.
# They refer to the two licences that are too long to repeat.

set(RONDO_NOTICES_DIR /usr/share CACHE PATH "Holds doc/<package>/copyright and common-licenses/")

function(rondo_install_notices destination)
  foreach(package libeigen3-dev libflatbuffers-dev libgflags-dev libhwy-dev libprotozero-dev
                  libutf8proc-dev nlohmann-json3-dev)
    install(FILES ${RONDO_NOTICES_DIR}/doc/${package}/copyright RENAME ${package}.txt
            DESTINATION ${destination} OPTIONAL)
  endforeach()
  install(FILES ${RONDO_NOTICES_DIR}/common-licenses/Apache-2.0
                ${RONDO_NOTICES_DIR}/common-licenses/MPL-2.0
          DESTINATION ${destination} OPTIONAL)
endfunction()
