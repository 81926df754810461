// The portability header already holds what device code can use of this.
#pragma once
