! The ways in which Fortran ends a program.
subroutine halt(way) bind(c)
  integer, value :: way
  integer :: cells(3)
  if (way == 1) stop 'the panels must be even'
  if (way == 2) error stop 'the matrix is singular'
  if (way == 3) then
    print *, 'no convergence after', way, 'steps'
    stop 3
  end if
  if (way == 4) stop
  cells = 0
  print *, cells(way)
end subroutine

subroutine xerbla(name, position)
  character(*) :: name
  integer :: position
  write (*, '(a, a, a, i2, a)') ' ** On entry to ', name, ' parameter number ', position, ' had an illegal value'
  stop
end subroutine

subroutine dgesv(order) bind(c)
  integer, value :: order
  if (order < 0) call xerbla('DGESV', 1)
  print *, order
end subroutine
