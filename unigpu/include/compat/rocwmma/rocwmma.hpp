// Here so that its use gets a clear error.
#pragma once

#error "unigpu: matrix cores through rocWMMA are not supported on any backend"
